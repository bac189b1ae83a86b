#include <cerrno>
#include <random>
#include <set>

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "support/support.h"
#include "topology/base/path.h"
#include "topology/base/text.h"
#include "topology/process.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

using testing::HasSubstr;

TEST(CpuSet, ReadsAndPrintsTheKernelsLists) {
  const std::pair<std::string_view, const char*> cases[] = {{"", ""},
                                                            {"\n", ""},
                                                            {"0", "0"},
                                                            {"0,1,2", "0-2"},
                                                            {"8,0-3\n", "0-3,8"},
                                                            {"1-2,2-5", "1-5"},
                                                            {"0 - 1, 4", "0-1,4"},
                                                            {"63-64", "63-64"},
                                                            {"0-8191", "0-8191"},
                                                            {{"3\n\0", 3}, "3"}};
  for (const auto& [text, canonical] : cases) EXPECT_EQ(cpus(text).str(), canonical) << text;
}

TEST(CpuSet, RefusesMalformedLists) {
  for (const char* text :
       {"a", "1-", "-1", "3-1", "1,,2", "1,", "1 2", "1-2-3", "0x1", "+1", "8192", "0-99999999999999999999"}) {
    EXPECT_THAT(refusal(CpuSet::parse(text)), HasSubstr(text));
  }
}

TEST(CpuSet, ReadsMasks) {
  EXPECT_EQ(must(CpuSet::parse_mask("00000001,8000000f\n")), cpus("0-3,31-32"));
  EXPECT_EQ(must(CpuSet::parse_mask("00000000,00000000")), CpuSet());
  EXPECT_FALSE(CpuSet::parse_mask("xyz"));
}

TEST(CpuSet, AgreesWithAnOrdinarySet) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    CpuSet a;
    CpuSet b;
    std::set<int> plain_a;
    std::set<int> plain_b;
    const auto span = 1 + random() % 200;
    for (auto n = random() % 40; n > 0; --n) a.insert(*plain_a.insert(static_cast<int>(random() % span)).first);
    for (auto n = random() % 40; n > 0; --n) b.insert(*plain_b.insert(static_cast<int>(random() % 200)).first);
    for (int cpu = 0; cpu < 200; cpu += 3) {
      ASSERT_EQ((a | b).contains(cpu), plain_a.contains(cpu) || plain_b.contains(cpu));
      ASSERT_EQ((a & b).contains(cpu), plain_a.contains(cpu) && plain_b.contains(cpu));
      ASSERT_EQ((a - b).contains(cpu), plain_a.contains(cpu) && !plain_b.contains(cpu));
    }
    ASSERT_EQ(std::set<int>(a.begin(), a.end()), plain_a);
    ASSERT_EQ(cpus(a.str()), a);
    ASSERT_EQ((a - b) | (a & b), a);
    ASSERT_EQ(a.intersects(b), !(a & b).empty());
    ASSERT_EQ(a.includes(b), (b - a).empty());
    ASSERT_EQ(a.empty() ? -1 : a.highest(), plain_a.empty() ? -1 : *plain_a.rbegin());
  }
}

TEST(Text, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(printable("a\nb\x1b[2J\xc2\x9b\xc3\xa9"), "a\\x0ab\\x1b[2J\\u009b\xc3\xa9");
  EXPECT_EQ(in_quotes(std::string(500, 'x')).size(), 125U);
  EXPECT_EQ(human_bytes(100 << 20), "100Mi");
  EXPECT_EQ(human_bytes(1536), "1.5Ki");
}

TEST(Text, EscapesWhatIsInvisibleOrNotUtf8) {
  EXPECT_EQ(printable("\x9b|\xc0\xaf|\xed\xa0\x80|\xf4\x90\x80\x80|\xe2\x80"),
            R"(\x9b|\xc0\xaf|\xed\xa0\x80|\xf4\x90\x80\x80|\xe2\x80)");
  EXPECT_EQ(printable("\u202e\u202c\u200b\ufeff\U000e0041"), R"(\u202e\u202c\u200b\ufeff\U000e0041)");
  EXPECT_EQ(printable("\u65e5\u05d0\U0001f600"), "\u65e5\u05d0\U0001f600");
  EXPECT_EQ(in_quotes(std::string(119, 'x') + "\u65e5"), '"' + std::string(119, 'x') + "...\"");
  EXPECT_EQ(shell_word("=ls"), "'=ls'");
}

TEST(Root, NeverLeadsOutOfACapture) {
  const TempTree outside{{"/secret", "outside"}};
  const TempTree tree{{"/etc/real", "inside"}};
  tree.link("/etc/absolute", "/etc/real");
  tree.link("/etc/climbing", "../../../../etc/real");
  tree.link("/etc/out", outside.path() + "/secret");
  tree.link("/etc/up", "../../" + outside.path().substr(outside.path().rfind('/') + 1) + "/secret");
  tree.link("/etc/loop", "loop");
  const Root root = tree.root();
  for (const char* path : {"/etc/absolute", "/etc/climbing", "/../../etc/./real"})
    EXPECT_EQ(must(root.read(path)), "inside");
  for (const char* path : {"/etc/out", "/etc/up", "/etc/loop"}) EXPECT_FALSE(root.read(path)) << path;
}

TEST(Path, IsMadeAbsoluteAndNormal) {
  EXPECT_EQ(path_from("a//b/", "./../c/"), "/a/c");
  EXPECT_EQ(path_from("/a", "//b/."), "/b");
  for (const char* path : {"//", "..", "../../..", "/.."}) EXPECT_EQ(path_from("/a", path), "/") << path;
}

TEST(Root, RefusesPipesAndOversizedFiles) {
  const TempTree tree{{"/big", std::string(100, 'x')}};
  ASSERT_EQ(::mkfifo((tree.path() + "/pipe").c_str(), 0600), 0);
  EXPECT_THAT(tree.root().read("/pipe").error().message, HasSubstr("not a regular file"));
  EXPECT_EQ(tree.root().read("/big", 99).error().error_number, EFBIG);
  EXPECT_EQ(must(tree.root().read_if_present("/big/none")), std::nullopt);
}

TEST(Process, ANameCannotForgeTheFieldsAfterIt) {
  const TempTree tree{{"/proc/7/stat", "7 (a) Z (b) S 1 1 1 0 -1 2129984 0 0 0 0 0 0 0 0 20 0 1 0 4242 0 0\n"}};
  const Process process = read_process(tree.root(), 7).value();
  EXPECT_EQ(process.name, "a) Z (b");
  EXPECT_FALSE(process.has_exited);
  EXPECT_TRUE(process.is_kernel_thread);
  EXPECT_EQ(process.start_ticks, 4242U);
  EXPECT_FALSE(read_process(tree.root(), 8));
}

TEST(ReadMachine, ReadsCapacitiesAndNodesThatLackCpusOrMemory) {
  const TempTree tree{{"/sys/devices/system/cpu/online", "0-2\n"},
                      {"/sys/devices/system/cpu/present", "0-3\n"},
                      {"/sys/devices/system/cpu/isolated", "2-3\n"},
                      {"/sys/devices/system/cpu/nohz_full", "   (null)\n"},
                      {"/sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "2-3\n"},
                      {"/sys/devices/system/node/node0/cpulist", "0-1\n"},
                      {"/sys/devices/system/node/node0/meminfo", "Node 0 MemTotal: 1024 kB\n"},
                      {"/sys/devices/system/node/node4/cpulist", "2-3\n"},
                      {"/sys/devices/system/node/node4/meminfo", "Node 4 MemTotal: 0 kB\n"},
                      {"/sys/devices/system/node/node9/cpulist", "\n"},
                      {"/sys/devices/system/node/node9/meminfo", "Node 9 MemTotal: 1024 kB\n"},
                      {"/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "3\n"},
                      {"/proc/meminfo", "MemTotal:   2048 kB\n"},
                      {"/proc/self/smaps", "KernelPageSize:  64 kB\n"},
                      {"/proc/sys/kernel/pid_max", "4194304\n"},
                      {"/proc/sys/kernel/threads-max", "31372\n"}};
  const Machine machine = must(read_machine(tree.root()));
  EXPECT_EQ(machine.isolated(), cpus("2"));
  EXPECT_EQ(machine.nohz_full, CpuSet());
  EXPECT_EQ(machine.memory_nodes, cpus("0,9"));
  EXPECT_EQ(machine.cpus[2].node, 4);
  EXPECT_EQ(machine.cpus[2].core, 2);
  EXPECT_EQ(machine.cpus[0].core, std::nullopt);
  EXPECT_EQ(machine.memory_bytes, 2U << 20);
  EXPECT_EQ(machine.page_bytes, 65536U);
  EXPECT_EQ(machine.huge_page_bytes(), 6U << 20);
  EXPECT_EQ(machine.pid_limit, 31372U);

  tree.write(kIgnoreIsolcpusFile, "");
  EXPECT_EQ(must(read_machine(tree.root())).isolated(), CpuSet());
}

TEST(ReadMachine, BlamesTheSystemForAMissingOrGarbledSysfs) {
  const TempTree tree;
  EXPECT_THAT(read_machine(tree.root()).error().message, HasSubstr("no online CPU"));
  tree.write("/sys/devices/system/cpu/online", "0-8192\n");
  const Error error = read_machine(tree.root()).error();
  EXPECT_EQ(error.fault, Fault::kSystem);
  EXPECT_THAT(error.message, HasSubstr("cpu/online"));
}

}  // namespace
}  // namespace coreward
