// Partitions by default, on the two kernels that have them. The simulation covers them under the whole service.
#include "agent/inputs/node/partitions.h"

#include <cerrno>

#include "quiet_node.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Partitions : testing::TestWithParam<Linux>, QuietNode {
  Partitions() : QuietNode(GetParam()) { makes_partitions = true; }
  void TearDown() override {
    EXPECT_EQ(kernel.harms, 0);
    EXPECT_EQ(kernel.lost_cpus(), CpuSet());
  }

  std::string type_of(const std::string& pod) const { return value(Kind::kPartition, "/pods/" + pod + "/1"); }
  std::string left_to_others() const { return kernel.cpus_of_cgroup("/pods").str(); }
  void write(const std::string& file, const char* text) {
    must(kernel.write_attribute("/sys/fs/cgroup/pods" + file, text));
  }
};
INSTANTIATE_TEST_SUITE_P(, Partitions, testing::Values(Linux::k6_12, Linux::k7_2));

TEST_P(Partitions, OneThatGrowsShrinksOrMovesIsValidThroughout) {
  const int task = start_container("a", "1", "2-3");
  apply();
  kernel.before_change = [&](const std::string& path) {
    EXPECT_EQ(type_of("a"), "root") << path;
    return Result<void>();
  };
  for (const char* list : {"2-5", "4", "6-7"}) {
    owners->containers[{"a", "app"}] = cpus(list);
    EXPECT_TRUE(in_sync(apply()));
    EXPECT_EQ(kernel.cpus_of(task).str(), list);
    EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), list);
  }
}

TEST_P(Partitions, TwoThatSwapTheirCpusGetThemInTwoPasses) {
  const int a = start_container("a", "1", "2-3");
  const int b = start_container("b", "1", "4-5");
  apply();
  std::swap(owners->containers.at({"a", "app"}), owners->containers.at({"b", "app"}));
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_THAT((std::vector{kernel.cpus_of(a).str(), kernel.cpus_of(b).str()}), ElementsAre("4-5", "2-3"));
}

TEST_P(Partitions, AnInvalidOneIsDriftAndIsMadeAnew) {
  start_container("a", "1", "2-3");
  apply();
  write("/cpuset.cpus.exclusive", "");
  const Changes found = must(survey(node.root, node.hierarchy, whole_plan(), /*force=*/false));
  EXPECT_TRUE(std::ranges::any_of(found, [](const Change& one) { return one.is_drift() && one.to == "root"; }));
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_EQ(left_to_others(), "0-1,4-7");
}

TEST_P(Partitions, NoneIsMadeWithoutItsOwnList) {
  start_container("a", "1", "2-3");
  write("/a/1/cpuset.cpus", "2-3");
  kernel.before_change = [](const std::string& path) {
    return path.ends_with("/1/cpuset.cpus.exclusive") ? Result<void>(system_failure("refused", EINVAL))
                                                      : Result<void>();
  };
  EXPECT_FALSE(in_sync(apply()));
  EXPECT_EQ(type_of("a"), "member");
}

TEST_P(Partitions, TheNewcomerGoesWithoutWhereOtherPodsWouldLoseTheirLastCpu) {
  reserved = {};
  start_container("b", "1", "0-3");
  apply();
  start_container("a", "1", "4-7");
  std::ranges::reverse(tuning.containers);
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_EQ(left_to_others(), "4-7");
  EXPECT_THAT(warning_ids(), testing::Contains("no-partition"));
}

TEST_P(Partitions, TheCpusOfIsolcpusAreNotEnoughForTheRestOfTheNode) {
  reserved = {};
  kernel.boot_isolated = node.machine.kernel_isolated = cpus("7");
  start_container("a", "1", "0-6");
  apply();
  EXPECT_EQ(type_of("a"), "member");
}

TEST_P(Partitions, TheHostAndItsPinnedDaemonsLoseNoCpu) {
  daemons = {{.cgroup = "/system.slice/ovs.service", .cpus = cpus("5")}};
  start_container("a", "1", "1-2");
  start_container("b", "1", "4-5");
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_EQ(left_to_others(), "0-7");
  EXPECT_THAT(warning_ids(), ElementsAre("no-partition", "no-partition"));
}

TEST_P(Partitions, OnTheCpusOfIsolcpusItIsIsolatedAndOnAMixThereIsNone) {
  kernel.boot_isolated = node.machine.kernel_isolated = cpus("5-7");
  start_container("a", "1", "6-7");
  start_container("b", "1", "4-5");
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_THAT((std::vector{type_of("a"), type_of("b")}), ElementsAre("isolated", "member"));
}

TEST_P(Partitions, ItWaitsUntilItsSiblingHasLeftItsCpus) {
  start_container("a", "sidecar", "2");
  write("/a/sidecar/cpuset.cpus", "2-7");
  start_container("a", "1", "2-3");
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_EQ(type_of("a"), "member");
  EXPECT_THAT(warning_ids(), IsEmpty());
  write("/a/sidecar/cpuset.cpus", "4-7");
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_EQ(type_of("a"), "root");
}

TEST_P(Partitions, CriosOwnIsLeftToItAndOutlastsOurs) {
  start_container("a", "1", "2-3");
  tuning.containers.back().left_to_crio.load_balancing = "disable";
  apply();
  EXPECT_EQ(type_of("a"), "member");
  for (const char* level : {"", "/a", "/a/1"}) write(level + std::string("/cpuset.cpus.exclusive"), "2-3");
  write("/a/1/cpuset.cpus.partition", "isolated");
  start_container("b", "1", "4");
  apply();
  EXPECT_EQ(left_to_others(), "0-1,5-7");
  revert();
  EXPECT_EQ(left_to_others(), "0-1,4-7");
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "2-3");
}

TEST_P(Partitions, WhatCrioAddsDuringAPassStays) {
  start_container("a", "1", "2-3");
  const Plan planned = whole_plan();
  write("/cpuset.cpus.exclusive", "7");
  EXPECT_TRUE(in_sync(enforce(kernel, planned, {}, node.machine, {}).changes));
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "2-3,7");
  revert();
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "7");
}

TEST_P(Partitions, OursAreRecognisedWithoutTheUndoLog) {
  start_container("a", "1", "2-3");
  apply();
  write("/cpuset.cpus.exclusive", "2-3,7");
  Readings values;
  must(read_partition_inputs(node, {"/pods/a"}, values));
  must(kernel.replace_file(kRecordFile,
                           format_undo_log(recognise_partitions(values, /*with_isolated=*/false), CgroupVersion::kV2)));
  revert();
  EXPECT_EQ(type_of("a"), "member");
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "7");
}

}  // namespace
}  // namespace coreward
