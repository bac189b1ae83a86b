// The parts of the enforcer that write nothing. The rest is in tests/kernel.
#include <random>

#include <gmock/gmock.h>

#include "cgroupfs/cpuset_move.h"
#include "cgroupfs/host_tasks.h"
#include "cgroupfs/lost_undo_log.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/undo_file.h"
#include "policy/node/make_plan.h"
#include "policy/plan/diff.h"
#include "support/plans.h"
#include "support/support.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::Pair;
using Tree = std::vector<CpusetNode>;

const KindRow& v2(Kind limit) { return row_of(limit, CgroupVersion::kV2); }

// Carries out the first `count` writes, and fails on one that v1 would refuse.
void write_as_the_kernel(Tree& tree, const std::vector<CpusetWrite>& writes, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    tree[writes[i].node].set = writes[i].set;
    for (const CpusetNode& node : tree) ASSERT_TRUE(!node.set.empty() && tree[node.parent].set.includes(node.set));
  }
}

std::vector<std::string> sets_of(const Tree& tree) {
  std::vector<std::string> sets;
  for (const CpusetNode& node : tree) sets.push_back(node.set.str());
  return sets;
}

std::vector<std::string> after_move(Tree tree, const CpuSet& wanted, const std::vector<CpuSet>& followed) {
  const std::vector<CpusetWrite> writes = order_cpuset_move(tree, wanted, followed);
  write_as_the_kernel(tree, writes, writes.size());
  EXPECT_TRUE(order_cpuset_move(tree, wanted, followed).empty());
  return sets_of(tree);
}

TEST(CpusetMove, TakesFollowersAlongAndLeavesNarrowerChildrenWhatItCan) {
  const Tree tree{
      {"", 0, cpus("2-5")}, {"", 0, cpus("2-5")}, {"", 1, cpus("2-5")}, {"", 1, cpus("3-4")}, {"", 1, cpus("2-3")}};
  EXPECT_THAT(after_move(tree, cpus("0-1,4-5"), {}), ElementsAre("0-1,4-5", "0-1,4-5", "0-1,4-5", "4", "0-1,4-5"));
}

TEST(CpusetMove, IsAcceptedAtEveryStepAndFinishedAfterAKillAtAny) {
  std::mt19937 random(3);
  const auto subset_of = [&random](const CpuSet& whole) {
    CpuSet part;
    for (const int cpu : whole) {
      if (random() % 2 == 0) part.insert(cpu);
    }
    return part.empty() ? whole : part;
  };
  for (int round = 0; round < 300; ++round) {
    Tree tree{{"", 0, subset_of(cpus("0-7"))}};
    while (tree.size() < 8) {
      const std::size_t parent = random() % tree.size();
      tree.push_back({"", parent, random() % 2 == 0 ? tree[parent].set : subset_of(tree[parent].set)});
    }
    const CpuSet wanted = subset_of(cpus("0-7"));
    const std::vector<CpuSet> followed = followed_during_move({}, tree[0].set, wanted);
    const std::vector<CpusetWrite> writes = order_cpuset_move(tree, wanted, followed);
    for (std::size_t done = 0; done <= writes.size(); ++done) {
      Tree killed = tree;
      write_as_the_kernel(killed, writes, done);
      const std::vector<std::string> healed =
          after_move(killed, wanted, followed_during_move(followed, killed[0].set, wanted));
      for (std::size_t i = 0; i < tree.size(); ++i) {
        ASSERT_TRUE(tree[i].set != tree[0].set || healed[i] == wanted.str()) << "round " << round << ", after " << done;
      }
    }
  }
}

TEST(Hierarchy, PrefersTheUsualMountOfAWholeTree) {
  const TempTree tree{{"/proc/self/mountinfo",
                       "1 0 0:1 /kubepods/pod1 /run/c/cpuset rw - cgroup cgroup rw,cpuset\n"
                       "2 0 0:1 / /var/lib/other/cpuset rw shared:1 - cgroup cgroup rw,cpuset\n"
                       "3 0 0:1 / /sys/fs/cgroup/cpuset rw shared:1 - cgroup cgroup rw,cpuset\n"
                       "4 0 0:2 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
                       "5 0 0:3 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n"}};
  tree.make_directory("/sys/fs/cgroup/unified");
  const Hierarchy hierarchy = Hierarchy::detect(tree.root());
  EXPECT_STREQ(hierarchy.layout(), "hybrid");
  EXPECT_EQ(names_of(hierarchy.controllers()), "cpu cpuacct cpuset systemd");
  EXPECT_THAT(hierarchy.folders("/a"),
              ElementsAre("/sys/fs/cgroup/cpu,cpuacct/a", "/sys/fs/cgroup/cpuset/a", "/sys/fs/cgroup/systemd/a"));
  EXPECT_STREQ(Hierarchy::detect(TempTree().root()).layout(), "v2");
}

TEST(LimitTable, ComparesAsTheKernelReadsBack) {
  const KindRow& memory = row_of(Kind::kMemory, CgroupVersion::kV1);
  EXPECT_EQ(memory.format(memory.in_kernel_units(std::uint64_t{1'000'000'000}, 4096)), "999997440");
  EXPECT_EQ(memory.format(memory.in_kernel_units(std::uint64_t{1'000'000'000}, 65536)), "999948288");
  EXPECT_EQ(memory.format(*memory.parse("9223372036854771712")), "-1");
  EXPECT_EQ(v2(Kind::kCpus).format(*v2(Kind::kCpus).parse("0,1,2")), "0-2");
}

class Survey : public testing::Test {
 protected:
  std::vector<std::pair<std::string, Outcome>> states(const Desired& value, bool force = false) const {
    const Hierarchy hierarchy = Hierarchy::detect(tree.root());
    const Plan plan = plan_wanting({{{Role::kSystemReserved, {"/a.slice", "a.slice"}}, {value}}}, hierarchy,
                                   regular_machine(1, 8, 1));
    std::vector<std::pair<std::string, Outcome>> found;
    for (const Change& change : must(survey(tree.root(), hierarchy, plan, force)))
      found.emplace_back(change.file, change.outcome);
    return found;
  }

  TempTree tree{{"/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory\n"},
                {"/sys/fs/cgroup/a.slice/cgroup.controllers", "cpuset memory\n"},
                {"/sys/fs/cgroup/a.slice/cpuset.cpus", "0-1\n"},
                {"/sys/fs/cgroup/a.slice/cpuset.cpus.effective", "1\n"},
                {"/sys/fs/cgroup/a.slice/memory.max", "max\n"},
                {"/sys/fs/cgroup/a.slice/memory.current", "3000\n"},
                {"/sys/fs/cgroup/a.slice/memory.stat", "active_file 5\ninactive_file 2000\n"}};
};

TEST_F(Survey, HoldsAMemoryLimitBelowUseAndATenth) {
  const auto limit = [](std::uint64_t bytes) { return want(Kind::kMemory, bytes); };
  EXPECT_THAT(states(limit(1099)), ElementsAre(Pair("memory.max", Outcome::kHeld)));
  EXPECT_THAT(states(limit(1100)), ElementsAre(Pair("memory.max", Outcome::kDiffers)));
  EXPECT_THAT(states(limit(1099), /*force=*/true), ElementsAre(Pair("memory.max", Outcome::kDiffers)));
  tree.write("/sys/fs/cgroup/a.slice/memory.max", "1000\n");
  EXPECT_THAT(states(limit(1099)), ElementsAre(Pair("memory.max", Outcome::kDiffers))) << "raising does no harm";
}

TEST_F(Survey, SeesWhatAWriteCannotMend) {
  EXPECT_THAT(states(want(Kind::kCpus, cpus("0-1"))), ElementsAre(Pair("cpuset.cpus", Outcome::kFailed)));
  EXPECT_THAT(states(want(Kind::kPids, std::uint64_t{5})), ElementsAre(Pair("pids.max", Outcome::kFailed)));
  EXPECT_THAT(states(want(Kind::kCpuWeight, std::uint64_t{5})),
              ElementsAre(Pair("controllers", Outcome::kDiffers), Pair("cpu.weight", Outcome::kDiffers)));
}

TEST(StrayTasks, AreTheLiveUserThreadsThatNobodyHasPlaced) {
  const TempTree tree{{"/sys/fs/cgroup/cpuset/tasks", "1\n2\n10\n11\n12\n30\n"},
                      {"/sys/fs/cgroup/systemd/init.scope/tasks", "1\n"},
                      {"/sys/fs/cgroup/systemd/system.slice/a.service/tasks", "10\n11\n12\n20\n"}};
  for (const int task : {1, 10, 11, 20, 30}) {
    tree.write("/proc/" + std::to_string(task) + "/stat",
               std::string("1 (a) S 1 1 1 0 -1 ") + (task == 11 ? "2097152" : "0") + " 0 0 0 0 0 0 0 0 20 0 1 0 1");
  }
  const Desired pin = want(Kind::kCpus, cpus("0-1"));
  const Hierarchy hierarchy = Hierarchy::detect(tree.root());
  const Plan plan = plan_wanting({{{Role::kSystemReserved, {"/system.slice", "system.slice"}}, {pin}},
                                  {{Role::kPinned, {"/init.scope", "init.scope"}}, {pin}}},
                                 hierarchy, regular_machine(1, 8, 1));
  EXPECT_THAT(must(find_stray_tasks(tree.root(), hierarchy, plan)),
              ElementsAre(Pair("/init.scope", ElementsAre(1)), Pair("/system.slice", ElementsAre(10))));
  tree.make_directory("/sys/fs/cgroup/systemd/system.slice/b.service/tasks");
  EXPECT_FALSE(find_stray_tasks(tree.root(), hierarchy, plan)) << "a list that cannot be read is not an empty one";
}

// As version 1 writes it. Every later release must still read this text.
constexpr const char* kRecordV1 = R"({"version": 1, "cgroups": {
  "/kubepods.slice": {"role": "pods", "unit": "kubepods.slice", "created": true, "kubelet_needs": true, "files": {
    "cpuset.cpus": {"earlier": "2-3", "had_drop_in": false, "kubelet_writes": false, "followed": ["2-5"]},
    "pids.max": {"earlier": null, "had_drop_in": false, "kubelet_writes": true, "followed": []}}},
  "/system.slice": {"role": "system-reserved", "unit": "system.slice", "created": false, "kubelet_needs": false, "files": {
    "cpuset.cpus": {"earlier": "0-3", "had_drop_in": true, "kubelet_writes": false, "followed": []},
    "cpu.weight": {"earlier": null, "had_drop_in": false, "kubelet_writes": false, "followed": []}}}}})";

TEST(UndoLog, RevertsToEarlierValuesButNotTheKubelets) {
  const UndoLog record = must(parse_undo_log(kRecordV1));
  EXPECT_TRUE(must(parse_undo_log(format_undo_log(record, CgroupVersion::kV1))).cgroups == record.cgroups);
  std::vector<std::string> goals;
  const Plan plan = plan_to_revert({.machine = regular_machine(1, 8, 1)}, {}, record);
  goals.reserve(plan.desired.size());
  for (const Desired& one : plan.desired)
    goals.push_back(one.resource.subject + " " + plan.row(one).file + " " + plan.text_of(one));
  EXPECT_THAT(goals, ElementsAre("/kubepods.slice cpuset.cpus 0-7", "/system.slice cpuset.cpus 0-3",
                                 "/system.slice cpu.weight 100"));
}

// As version 2 writes it, with three entries of a later release.
constexpr const char* kRecordV2 = R"({"version": 2, "interrupts": {"24": "0-7"}, "cgroups": {
  "/a": {"role": "partition", "files": {"cpuset.cpus": 1}},
  "/kubepods/pod1": {"role": "pod", "unit": "", "files": {"cpu.max": {"earlier": "2000m"}, "cpu.idle": {"earlier": "1"}}}}})";

TEST(UndoLog, KeepsAndSkipsWhatItDoesNotKnow) {
  UndoLog record = must(parse_undo_log(kRecordV2));
  ASSERT_THAT(record.cgroups, ElementsAre(testing::Key("/kubepods/pod1")));
  EXPECT_EQ(record.find({Kind::kCpuQuota, "/kubepods/pod1"})->earlier, Value(std::uint64_t{2000}));
  EXPECT_TRUE(must(parse_undo_log(format_undo_log(record, CgroupVersion::kV2))) == record);
  record.cgroups.clear();
  record.entries.clear();
  EXPECT_FALSE(record.empty());
  const std::string rest = format_undo_log(record, CgroupVersion::kV2);
  for (const char* kept : {"interrupts", "partition", "cpu.idle"}) EXPECT_THAT(rest, testing::HasSubstr(kept));
  EXPECT_THAT(rest, testing::Not(testing::HasSubstr("cpu.max")));
}

TEST(LostRecord, NamesPinnedContainersAndGuaranteedPodsWithoutAQuota) {
  const TempTree tree{{"/sys/fs/cgroup/cgroup.controllers", "cpu cpuset"},
                      {"/sys/fs/cgroup/kubepods/poda/cpu.max", "max 100000"},
                      {"/sys/fs/cgroup/kubepods/burstable/podb/cpuset.cpus.effective", "0-7"},
                      {"/sys/fs/cgroup/kubepods/burstable/podb/narrow/cpuset.cpus", "4-7"},
                      {"/sys/fs/cgroup/kubepods/burstable/podb/wide/cpuset.cpus", "0-7"}};
  EXPECT_THAT(containers_of_unknown_origin(tree.root(), Hierarchy::detect(tree.root()), "/kubepods"),
              ElementsAre(testing::Field(&Change::resource, Resource{Kind::kCpus, "/kubepods/burstable/podb/narrow"}),
                          testing::Field(&Change::resource, Resource{Kind::kCpuQuota, "/kubepods/poda"})));
}

TEST(UndoLog, ThatIsDamagedOrNewerIsRefused) {
  for (const char* text : {"", "[]", R"({"version": 3, "cgroups": {}})", R"({"version": 1, "cgroups": {"/../x": {}}})",
                           R"({"version": 1, "cgroups": {"/a": {}}})"}) {
    EXPECT_FALSE(parse_undo_log(text)) << text;
  }
}

}  // namespace
}  // namespace coreward
