#include <fmt/core.h>
#include <gmock/gmock.h>

#include "agent/inputs/formats/environment.h"
#include "agent/inputs/formats/plain_text.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/unit_file.h"
#include "node.h"

namespace coreward {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

std::string outline(const TreeNode& node) {
  if (node.is_null()) return "~";
  if (node.is_scalar()) return node.text;
  std::string inside;
  for (const TreeNode& child : node.children) {
    inside.append(inside.empty() ? "" : " ").append(node.is_map() ? child.key + "=" : "").append(outline(child));
  }
  return node.is_map() ? "{" + inside + "}" : "[" + inside + "]";
}

std::string yaml_outline(const std::string& text) {
  std::string all;
  for (const TreeNode& document : must(read_yaml(text, "f"))) all += outline(document);
  return all;
}

std::vector<std::string> texts(const std::vector<CommandWord>& command) {
  std::vector<std::string> found;
  found.reserve(command.size());
  for (const CommandWord& word : command) found.push_back(word.text);
  return found;
}

TEST(PlainText, UndoesWhatEditorsAdd) {
  const std::pair<std::string, std::string> cases[] = {
      {"", ""},
      {"a", "a\n"},
      {"\xef\xbb\xbfx \t\r\n \r\n y\r\n", "x\n\n y\n"},
      {"a\rb\r", "a\nb\n"},
      {"\xff\xfex\0\r\0\n\0\xe9\0"s, "x\n\xc3\xa9\n"},
      {"\xfe\xff\0x\x20\xac\xd8\x3d\xde\x00"s, "x\xe2\x82\xac\xf0\x9f\x98\x80\n"},
  };
  for (const auto& row : cases) EXPECT_EQ(must(plain_text(row.first, "f")), row.second);
  EXPECT_THAT(refusal(plain_text("a\0b"s, "f")), AllOf(StartsWith("f: "), HasSubstr("UTF-8")));
  EXPECT_THAT(refusal(plain_text("\xff\xfe\x3d\xd8\n\0a\0"s, "f")), AllOf(StartsWith("f: "), HasSubstr("UTF-16")));
}

TEST(ReadYaml, ReadsYamlAndJson) {
  const std::pair<const char*, const char*> cases[] = {
      {"", ""},
      {"# nothing\n---\n", ""},
      {"a: 0.10\nb: 1,3\nc:\nd: 'null'", "{a=0.10 b=1,3 c=~ d=null}"},
      {"---\na: 1\n---\n---\nb: [x, y]\n...\n", "{a=1}{b=[x y]}"},
      {"\t{\n\t\"a\":\t{\n\t\t\"b\":\"\\/\\u003c\"\n\t},\n\t\"c\":[1,null]\n}", "{a={b=/<} c=[1 ~]}"},
      {"a:\t1\t# note", "{a=1}"},
      {"a: 1\nb: 2\na: 3", "{a=3 b=2}"},
      {"a: &x {p: 1, q: 2}\nb: *x", "{a={p=1 q=2} b={p=1 q=2}}"},
      {"a: &x {p: 1, q: 2}\nb:\n  q: 3\n  <<: *x", "{a={p=1 q=2} b={q=3 p=1}}"},
      {"- &x {p: 1}\n- &y {p: 2, q: 2}\n- <<: [*x, *y]", "[{p=1} {p=2 q=2} {p=1 q=2}]"},
      {"a: \xc3\xa9\n---\nb:\n...\nc: {d}\ne:", "{a=\xc3\xa9}{b=~}{c={d=~} e=~}"},
      {"{\"a\": 1}\n{\"b\": 2}", "{a=1}{b=2}"},
      {"{\"a\": 1}{\"b\": 0.10, \"c\": -1e3, \"b\": true}", "{a=1}{b=true c=-1e3}"},
      {"\xef\xbb\xbf{\"a\":\r\n\"\\ud83d\\ude00\"}", "{a=\xf0\x9f\x98\x80}"},
      {"{\"a\": \"\\ud83d\\ude00\", b: [1,],} # note\n---\n[x]", "{a=\xf0\x9f\x98\x80 b=[1]}[x]"},
      {"'<<': 1", "{<<=1}"},
  };
  for (const auto& row : cases) EXPECT_EQ(yaml_outline(row.first), row.second) << row.first;
}

TEST(ReadYaml, KeepsTheLinesOfKeys) {
  const std::vector<TreeNode> documents = must(read_yaml("# note\r\na:\r\n\r\n  b: 1\r\n", "f"));
  const TreeNode& a = documents.at(0).children.at(0);
  EXPECT_EQ(a.line, 2);
  EXPECT_EQ(a.children.at(0).line, 4);
}

TEST(ReadYaml, RefusesWhatIsBroken) {
  const std::pair<const char*, const char*> cases[] = {
      {"a: 1\nb: [1, 2\n", "f:2: not valid"},
      {"a: \"x\nb: 2\n", "never closed"},
      {"a:\n\tb: 1\n", "f:2: not valid"},
      {"a: 1\n  b: 2\n", "f:2: not valid"},
      {"a: 1\nb:2\n", "f:2: not valid"},
      {"  a: 1\nb: 2\n", "f:2: not valid"},
      {"...\n,", "f:2: not valid"},
      {"{\"a\": 1},\n", "f:1: not valid"},
      {"a: *x\n", "f:1: not valid"},
      {"a: &x [*x]\n", "f:1: an alias is inside"},
      {"a: 1\n<<: 2\n", "f:2: << merges only maps"},
  };
  for (const auto& row : cases) EXPECT_THAT(refusal(read_yaml(row.first, "f")), HasSubstr(row.second)) << row.first;
}

TEST(ReadYaml, KeepsTheLinesOfJson) {
  const std::vector<TreeNode> documents = must(read_yaml("{\"a\": [1\n,\n2\n]}\n\n{\n\"b\":\n1}", "f"));
  const TreeNode& a = documents.at(0).children.at(0);
  EXPECT_THAT((std::vector{a.line, a.children.at(0).line, a.children.at(1).line, documents.at(1).line,
                           documents.at(1).children.at(0).line}),
              ElementsAre(1, 1, 3, 6, 7));
  EXPECT_EQ(yaml_outline("\xff\xfe[\0\x31\0]\0"s), "[1]");
}

TEST(ReadYaml, NamesTheCauseOfARefusal) {
  const std::tuple<const char*, int, const char*> cases[] = {
      {"a: 1\nb:\u00a02\nc: 3\n", 2, "no-break space"},
      {"```yaml\na: 1\n```\n", 1, "code fence"},
      {"a: 1\n```\n", 2, "code fence"},
      {"// note\n{\n\"a\": \"1\",\n\"b\": 2}", 1, "// comment"},
      {"a: {\n b: 1,\n c: *x,\n}", 3, "anchor"},
      {"// note\na: 1\n", 1, "// comment"},
      {"[root@a ~]# cat f\na: 1\n", 1, "shell prompt"},
      {"a:\n\tb: 1\n", 2, "a tab"},
      {"a: \"1\",\nb: 2\n", 1, "trailing comma"},
      {"a: 1\n{{- if .b }}\nb: 2\n", 2, "template"},
      {"a: 1\nb: {{ .b }}\n", 2, "template"},
      {"a: \"1\u201d\nb: 2\n", 1, "smart quote"},
      {"a: |\n  {{ x }} // y\nb: '\u00a0' # \u201c\nc: 1\n  d: 2\n", 5, "indentation"},
      {"{\n\"a\": 1,\n// note\n\"b\": 2\n}\n", 3, "// comment"},
      {"{\n\"a\": \"1\"\n\"b\": 2\n}\n", 3, "commas"},
      {"{\n\"a\": 1\n},\n", 3, "trailing comma"},
  };
  for (const auto& [text, line, cause] : cases)
    EXPECT_THAT(refusal(read_yaml(text, "f")), AllOf(StartsWith("f:" + std::to_string(line) + ": "), HasSubstr(cause)));
}

TEST(ReadToml, NamesTheCauseOfARefusal) {
  const std::pair<const char*, const char*> cases[] = {
      {"b\u00a0= 1", "no-break space"},
      {"b = \u201cx\u201d", "smart quote"},
      {"\u200bb = 1", "zero-width"},
      {"```", "code fence"},
      {"b = 1 // note", "// comment"},
      {"b = 1,", "trailing comma"},
      {"b = {c = 1, }", "trailing comma"},
      {"$ cat f", "shell prompt"},
      {"b = {{ c }}", "template"},
      {"[\u200bb]", "zero-width"},
      {"[.b]", "key"},
      {"\tb = c", "in quotes"},
  };
  for (const auto& [line, cause] : cases)
    EXPECT_THAT(refusal(read_toml("a = '{{\u00a0'\n"s + line + "\n", "f")),
                AllOf(StartsWith("f:2: "), HasSubstr(cause)));
}

TEST(Slips, AreFoundInWhatParses) {
  const auto found = [](const char* text) {
    std::string all;
    for (const Slip& slip : slips_in(must(read_yaml(text, "f")).at(0)))
      all += std::to_string(slip.line) + ": " + slip.message;
    return all;
  };
  EXPECT_EQ(found("a:\n  b: 1\n  b: 2"), "3: \"b\": it repeats the key on line 2, whose value is lost; keep one");
  EXPECT_THAT(found("{\"b\": 1,\n\"b\": 2}"), StartsWith("2: \"b\": it repeats the key on line 1"));
  EXPECT_THAT(found("a:\n\u00a0\u00a0b: 1"), AllOf(StartsWith("2: "), HasSubstr("no-break space")));
  EXPECT_THAT(found("a: [\u201cb\u201d]"), HasSubstr("smart quote"));
  EXPECT_EQ(found("a: &x {p: https://b//c}\nb: {<<: *x, p: 'it\u2019s so'}\nc: 0,1"), "");
}

TEST(ReadYaml, HoldsToItsLimits) {
  std::string laughs = "- &0 [x, x]\n";
  std::string tower = "- &0 x\n";
  for (int i = 1; i < 80; ++i) {
    const std::string start = "- &" + std::to_string(i) + " [";
    const std::string alias = "*" + std::to_string(i - 1);
    laughs.append(start).append(alias).append(" , ").append(alias).append(" ]\n");
    tower.append(start).append(alias).append(" ]\n");
  }
  EXPECT_THAT(refusal(read_yaml(laughs, "f")), HasSubstr("limit of 100000 values"));
  EXPECT_THAT(refusal(read_yaml(tower, "f")), HasSubstr("limit of 64 levels"));
  EXPECT_THAT(refusal(read_yaml("- &a " + repeated("x", 100'000) + repeated("\n- *a", 20), "f")), HasSubstr("or 1MiB"));
  EXPECT_THAT(refusal(read_yaml(repeated("[", 1'000'000), "f")), HasSubstr("limit of 64 levels"));
  EXPECT_THAT(refusal(read_yaml(repeated("- ", 100'000), "f")), HasSubstr("limit of 64 levels"));

  const YamlLimits small{.bytes = 16, .depth = 2, .values = 4};
  EXPECT_EQ(outline(must(read_yaml("[[a, b]]", "f", small)).at(0)), "[[a b]]");
  EXPECT_THAT(refusal(read_yaml("[[[a]]]", "f", small)), HasSubstr("2 levels"));
  EXPECT_THAT(refusal(read_yaml("[a, b, c, d]", "f", small)), HasSubstr("4 values"));
  EXPECT_THAT(refusal(read_yaml(repeated("#", 17), "f", small)), HasSubstr("16B"));
}

TEST(ReadToml, KeepsTheOrderOfLines) {
  EXPECT_EQ(outline(must(read_toml("z = 0.1\ny = [1, 'a']\n[x.w]\nv = true", "f"))), "{z=0.1 y=[1 a] x={w={v=true}}}");
}

TEST(ReadToml, LimitsNestingButNotDotsInText) {
  const std::string dots = repeated("a.", 200'000);
  EXPECT_THAT(refusal(read_toml("\n" + dots + "a = 1", "f")), StartsWith("f:2: it nests deeper"));
  EXPECT_THAT(refusal(read_toml("x = '''a''''\n[" + dots + "a]", "f")), StartsWith("f:2: it nests deeper"));
  EXPECT_THAT(refusal(read_toml("a = " + repeated("[", 100) + repeated("]", 100), "f")), HasSubstr("nests deeper"));
  EXPECT_THAT(refusal(read_toml("a = " + repeated("[", 100'000), "f")), StartsWith("f:1: "));
  const std::string few = dots.substr(0, 200);
  EXPECT_EQ(must(read_toml("# " + few + "\na = \"\\\"" + few + "\"", "f")).text_at({"a"}), "\"" + few);
}

TEST(ReadToml, TellsStringsFromSyntax) {
  const char* const text = "a = '''\n$ cat // #x\n''' # note\nb = \"#\" # it's\n";
  EXPECT_EQ(toml_without_comments(text), "a = '''\n$ cat // #x\n''' \nb = \"#\" \n");
  EXPECT_THAT(refusal(read_toml(text + "c = d\n"s, "f")), AllOf(StartsWith("f:5: "), HasSubstr("in quotes")));
  EXPECT_THAT(refusal(read_toml(text + "[root@a ~]# cat f\n"s, "f")), AllOf(StartsWith("f:5: "), HasSubstr("prompt")));
  EXPECT_EQ(toml_without_comments("a = 'x\n# secret\n"), "a = 'x\n\n");
}

TEST(UnitFile, JoinsLinesAsSystemdDoes) {
  std::vector<std::string> found;
  for (const UnitLine& line : parse_unit_file("A=0\n[S]\r\n B = x\\\n# note\ny\\\\\nC=1\\ \nD=\n[T]\nE=2", "[S]")) {
    if (!line.key().empty())
      found.push_back(fmt::format("{} {} {} {}", line.number, line.key(), line.value(), line.failed_continuation));
  }
  EXPECT_THAT(found, ElementsAre("3 B x y\\\\ 0", "6 C 1 6", "7 D  0"));
}

TEST(UnitFile, FindsDropInsAsSystemdDoes) {
  const TempTree tree{{"/lib/systemd/system/a-b.service", ""},
                      {"/lib/systemd/system/a-b.service.d/1.conf", ""},
                      {"/etc/systemd/system/a-.service.d/1.conf", ""},
                      {"/etc/systemd/system/service.d/0.conf", ""},
                      {"/etc/systemd/system/service.d/1.conf", ""}};
  ConfigFiles files(tree.root());
  EXPECT_THAT(must(find_unit_files(files, "a-b.service")),
              ElementsAre("/lib/systemd/system/a-b.service", "/etc/systemd/system/service.d/0.conf",
                          "/etc/systemd/system/a-.service.d/1.conf"));
  EXPECT_THAT(must(find_unit_files(files, "c.service")), IsEmpty());
}

TEST(Assignments, FollowSystemd) {
  const std::pair<const char*, const char*> cases[] = {
      {"A=--a=1<2 --b='x y'\n", "--a=1<2 --b='x y'"},
      {"# A=no\n; A=no\nnoise\n  A = \"x 'y'\"\n", "x 'y'"},
      {"A='x \\ \"y\"'\n", "x \\ \"y\""},
      {"A=\"x \\\"y\\\" \\n $B\"\n", "x \"y\" \\n $B"},
      {"A=\"x \\\n y\n z\"\n", "x  y\n z"},
      {"A=x \\\n y\n", "x  y"},
      {"export A=\"x\" # it's a note\n", "x"},
      {"A=", ""},
  };
  for (const auto& row : cases) {
    const std::vector<Definition> found = must(parse_assignments({"f", row.first}));
    ASSERT_EQ(found.size(), 1U) << row.first;
    EXPECT_EQ(found[0].name, "A");
    EXPECT_EQ(found[0].value, row.second);
  }
  EXPECT_EQ(refusal(parse_assignments({"f", "A=1\nB=\"secret\n"})), "f:2: \"B\": a quote is never closed; close it");
}

TEST(CommandWords, LoseQuotesAndComments) {
  EXPECT_THAT(texts(command_words("--a='x y' \"\" b\\ c \\\n --d=#1 # it's --e\n--f", "f")),
              ElementsAre("--a=x y", "", "b c", "--d=#1", "--f"));
  EXPECT_THAT(command_words(" \t\n", "f"), IsEmpty());
}

TEST(Variables, ExpandAsInExecStart) {
  Variables variables;
  variables.set({"A", "x 'y z'", "env"});
  const std::vector<CommandWord> expanded =
      must(variables.expand(command_words("$A ${A} -$A $$A $UNSET -${UNSET} ${A", "unit")));
  EXPECT_THAT(texts(expanded), ElementsAre("x", "y z", "x 'y z'", "-$A", "$A", "-", "${A"));
  EXPECT_EQ(expanded.front().file, "env");
  EXPECT_EQ(expanded.back().file, "unit");

  variables.set({"A", repeated("x", 100'000), "env"});
  for (const char* const use : {"$A ", "${A}"}) {
    EXPECT_THAT(refusal(variables.expand(command_words(repeated(use, 10'000), "unit"))), HasSubstr("limit of 1MiB"));
  }
}

}  // namespace
}  // namespace coreward
