#include "agent/inputs/formats/read_yaml.h"

#include <algorithm>
#include <istream>
#include <map>
#include <optional>
#include <set>
#include <streambuf>
#include <utility>

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "agent/inputs/formats/plain_text.h"
#include "agent/inputs/formats/read_json.h"
#include "agent/inputs/formats/slips.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Kind = TreeNode::Kind;

// The parser can be stopped only by an exception.
class Refusal : public YAML::Exception {
 public:
  using YAML::Exception::Exception;
};

// Hands the text to yaml-cpp, and limits how far it reads ahead. A value in brackets might turn out to be a key, so
// yaml-cpp keeps all its tokens, at hundreds of bytes each, before it reports the first and our other limits see it.
class LookaheadLimiter : public std::streambuf {
 public:
  LookaheadLimiter(std::string& text, const YamlLimits& limits) : text_(text), limits_(limits) {}

  void note_value_reported(const YAML::Mark& mark) {
    last_value_ = mark;
    marks_ = 0;
    open_brackets_ = 0;
  }

 protected:
  int_type underflow() override {
    constexpr std::size_t kChunk = 4096;
    // Enough for the largest ConfigMap, if it holds one JSON document.
    constexpr std::size_t kMostMarks = 400'000;
    const std::string_view chunk = std::string_view(text_).substr(given_, kChunk);
    if (chunk.empty()) return traits_type::eof();
    for (const char next : chunk) count(next);
    if (marks_ > kMostMarks) {
      throw Refusal(last_value_, open_brackets_ > limits_.depth
                                     ? limits_.too_deep()
                                     : fmt::format("one value passes the limit of {} punctuation marks and lines; "
                                                   "write it as JSON, or as YAML without brackets",
                                                   kMostMarks));
    }
    char* const start = text_.data() + std::exchange(given_, given_ + chunk.size());
    setg(start, start, start + chunk.size());
    return traits_type::to_int_type(*start);
  }

 private:
  // Every token starts at or after one of these marks, or on a new line that is no comment.
  void count(char next) {
    constexpr std::string_view kMarks = ",:?[{\"'&*!";
    if (has_part(kMarks, next) || (starts_line_ && next != ' ' && next != '\n' && next != '#')) ++marks_;
    if (next != ' ') starts_line_ = next == '\n';
    if (next == '[' || next == '{') ++open_brackets_;
    if ((next == ']' || next == '}') && open_brackets_ > 0) --open_brackets_;
  }

  std::string& text_;
  YamlLimits limits_;
  std::size_t given_ = 0;
  YAML::Mark last_value_;
  std::size_t marks_ = 0;
  std::size_t open_brackets_ = 0;
  bool starts_line_ = true;
};

// Whether the document that starts `text` may end at `end`. JSON objects follow one another with no marker.
bool is_document_boundary(std::string_view text, std::size_t end) {
  const std::string_view before = text.substr(0, end);
  const std::string_view after = text.substr(end);
  return after.starts_with("---") || after.starts_with("...") || after.starts_with('{') || before.starts_with("...") ||
         has_part(before, "\n...");
}

YAML::Mark mark_of(const TreeNode& node) {
  YAML::Mark mark;
  mark.line = node.line - 1;
  return mark;
}

// Turns keys and values, which alternate, into entries.
std::vector<TreeNode> entries_of(std::vector<TreeNode> items, KeepsChildren keeps) {
  std::vector<TreeNode> entries;
  entries.reserve(items.size() / 2);
  std::vector<TreeNode> merged;
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    const TreeNode& key = items[i];
    TreeNode& value = items[i + 1];
    // An unrendered template such as "{{ .Values.cpu }}" parses as a map used as a key. Kubernetes refuses it too.
    if (key.is_map() || key.is_list()) throw YAML::ParserException(mark_of(key), "a key must be text");
    if (key.kind == Kind::kBare && key.text == "<<") {
      if (value.is_list()) {
        std::move(value.children.begin(), value.children.end(), std::back_inserter(merged));
      } else {
        merged.push_back(std::move(value));
      }
      continue;
    }
    value.key = key.text;
    value.line = key.line;
    if (keeps != nullptr && !value.children.empty() && !keeps(value)) value.children = std::vector<TreeNode>();
    entries.push_back(std::move(value));
  }
  keep_later_of_equal_keys(entries);
  if (merged.empty()) return entries;
  std::set<std::string> keys;
  for (const TreeNode& entry : entries) keys.insert(entry.key);
  for (TreeNode& source : merged) {
    if (!source.is_map()) throw Refusal(mark_of(source), "<< merges only maps; give it the alias of one");
    for (TreeNode& entry : source.children) {
      if (keys.insert(entry.key).second) entries.push_back(std::move(entry));
    }
  }
  return entries;
}

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view text, const YamlLimits& limits, KeepsChildren keeps, LookaheadLimiter& lookahead)
      : text_(text), limits_(limits), keeps_(keeps), lookahead_(lookahead) {}

  std::vector<TreeNode> take_documents() { return std::move(documents_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp starts a new document at any text that does not fit the last one, and loops for ever on a stray comma.
    const std::size_t start = std::min(static_cast<std::size_t>(mark.pos), text_.size());
    if (document_start_ && !is_document_boundary(text_.substr(*document_start_), start - *document_start_)) {
      throw YAML::ParserException(mark, "this does not fit the lines above");
    }
    document_start_ = start;
  }
  void OnDocumentEnd() override { anchors_.clear(); }

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // yaml-cpp accepts a last line without ": " as a key. It shows as a null value at the same position as the key.
    const bool awaits_value = !open_.empty() && open_.back().is_block_map && open_.back().node.children.size() % 2 == 1;
    if (awaits_value && mark.pos == mark_.pos) throw YAML::ParserException(mark, "a key needs a colon and a space");
    add(start(Kind::kNull, mark), anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    add(start(tag == "?" ? Kind::kBare : Kind::kQuoted, mark, value), anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    move_to(mark);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw Refusal(mark, "an alias is inside the value that it names; remove it");
    count_against_limits(found->second, open_.size());
    add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({.node = start(Kind::kList, mark), .anchor = anchor});
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open_.push_back(
        {.node = start(Kind::kMap, mark), .anchor = anchor, .is_block_map = style == YAML::EmitterStyle::Block});
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    TreeNode node;
    YAML::anchor_t anchor;
    bool is_block_map = false;
  };

  void count_against_limits(const TreeNode& node, std::size_t depth) {
    if (depth > limits_.depth) throw Refusal(mark_, limits_.too_deep());
    bytes_ += node.key.size() + node.text.size();
    if (++values_ > limits_.values || bytes_ > limits_.bytes) {
      throw Refusal(mark_, fmt::format("with its aliases expanded it passes the limit of {} values or {}B; shorten it",
                                       limits_.values, human_bytes(limits_.bytes)));
    }
    for (const TreeNode& child : node.children) count_against_limits(child, depth + 1);
  }

  void move_to(const YAML::Mark& mark) {
    mark_ = mark;
    lookahead_.note_value_reported(mark);
  }

  TreeNode start(Kind kind, const YAML::Mark& mark, const std::string& text = "") {
    move_to(mark);
    TreeNode node{.kind = kind, .line = mark.line + 1, .key = "", .text = text, .children = {}};
    count_against_limits(node, open_.size());
    return node;
  }

  void close() {
    Open last = std::move(open_.back());
    open_.pop_back();
    if (last.node.is_map()) last.node.children = entries_of(std::move(last.node.children), keeps_);
    last.node.children.shrink_to_fit();
    add(std::move(last.node), last.anchor);
  }

  void add(TreeNode node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      count_against_limits(node, open_.size());
      if (anchors_.size() == YamlLimits::kEntries)
        throw Refusal(mark_, fmt::format("it passes the limit of {} anchors; remove some", YamlLimits::kEntries));
      anchors_[anchor] = node;
    }
    if (open_.empty() && node.is_null()) return;
    std::vector<TreeNode>& siblings = open_.empty() ? documents_ : open_.back().node.children;
    const std::size_t nodes_an_entry = !open_.empty() && open_.back().node.is_map() ? 2 : 1;
    if (siblings.size() == nodes_an_entry * YamlLimits::kEntries) throw Refusal(mark_, YamlLimits::too_many_entries());
    siblings.push_back(std::move(node));
  }

  std::string_view text_;
  YamlLimits limits_;
  KeepsChildren keeps_;
  LookaheadLimiter& lookahead_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
  YAML::Mark mark_;
  std::optional<std::size_t> document_start_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, TreeNode> anchors_;
  std::vector<TreeNode> documents_;
};

// `json_stop` is the JSON parser's error, for text that was meant as JSON. It is then clearer than yaml-cpp's.
Result<std::vector<TreeNode>> parse_yaml(std::string text, const std::string& name, const YamlLimits& limits,
                                         KeepsChildren keeps, const std::optional<Slip>& json_stop) {
  const auto last_line = static_cast<int>(std::count(text.begin(), text.end(), '\n'));
  const auto line_of = [&](const YAML::Exception& error) {
    return std::max(1, std::min(error.mark.line + 1, last_line));
  };
  // Without an end marker, the scanner lets a quote that is never closed swallow the rest of the text.
  text += "...\n";
  text.shrink_to_fit();
  LookaheadLimiter lookahead(text, limits);
  std::istream stream(&lookahead);
  TreeBuilder builder(text, limits, keeps, lookahead);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const Refusal& error) {
    return bad_input(fmt::format("{}:{}: {}", name, line_of(error), error.msg));
  } catch (const YAML::Exception& error) {
    const std::string cause = error.msg == YAML::ErrorMsg::DOC_IN_SCALAR ? "a quote is never closed" : error.msg;
    Slip slip = json_stop.value_or(
        Slip{line_of(error), printable(cause.substr(0, 120)) + "; check the quotes, the brackets and the indentation"});
    slip = explain_parse_error(text, slip.line, json_stop ? Syntax::kJson : Syntax::kYaml).value_or(slip);
    return bad_input(fmt::format("{}:{}: not valid YAML or JSON: {}", name, slip.line, slip.message));
  }
  return builder.take_documents();
}

bool opens_with_bracket(std::string_view text) { return trim(text).starts_with('{') || trim(text).starts_with('['); }

Result<std::vector<TreeNode>> read_documents(std::string_view bytes, const std::string& name, const YamlLimits& limits,
                                             KeepsChildren keeps, void (*clean)(std::string&)) {
  // kubectl's JSON can be large and is already plain text, so it is parsed in place.
  const bool is_plain_json = opens_with_bracket(bytes) && !has_part(bytes, '\r') && !has_part(bytes, '\0');
  std::string copy;
  const auto make_copy = [&]() -> Result<void> {
    copy = TRY(plain_text(bytes, name));
    clean(copy);
    return {};
  };
  if (!is_plain_json) TRY(make_copy());
  const std::string_view text = is_plain_json ? bytes : copy;
  // Allow for the final newline that plain_text may have added.
  if (text.size() > limits.bytes + 1) {
    return bad_input(
        fmt::format("{}: it is larger than the limit of {}B; shorten it", name, human_bytes(limits.bytes)));
  }
  if (!opens_with_bracket(text)) return parse_yaml(std::move(copy), name, limits, keeps, std::nullopt);

  JsonDocuments json = TRY(read_json_documents(text, name, limits, keeps));
  if (!json.stop) return std::move(json.documents);
  // This is not JSON, but may be YAML's flow style. Only a quoted first key suggests that JSON was meant.
  const std::size_t first_word = text.find_first_not_of("{[ \t\n");
  if (first_word == std::string_view::npos || text[first_word] != '"' || has_part(text, "\n---")) json.stop.reset();
  if (is_plain_json) TRY(make_copy());
  copy = decode_surrogate_pairs(copy);
  return parse_yaml(std::move(copy), name, limits, keeps, json.stop);
}

}  // namespace

std::string YamlLimits::too_deep() const {
  return fmt::format("it nests deeper than the limit of {} levels; flatten it", depth);
}

std::string YamlLimits::too_many_values() const {
  return fmt::format("it passes the limit of {} values; shorten it", values);
}

std::string YamlLimits::too_many_entries() {
  return fmt::format("one list or map passes the limit of {} values; shorten it", kEntries);
}

Result<std::vector<TreeNode>> read_yaml(std::string_view bytes, const std::string& name, const YamlLimits& limits,
                                        KeepsChildren keeps) {
  return read_documents(bytes, name, limits, keeps, [](std::string& /*text*/) {});
}

Result<std::vector<TreeNode>> read_printed_objects(std::string_view bytes, const std::string& name,
                                                   const YamlLimits& limits, KeepsChildren keeps) {
  return read_documents(bytes, name, limits, keeps, blank_tool_messages);
}

}  // namespace coreward
