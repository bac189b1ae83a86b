// One suite for the fake kernel and the real one. In a guest it runs on both; anywhere else it leaves the real one
// alone.
#include <cerrno>

#include <gmock/gmock.h>

#include "cgroupfs/enforcer.h"
#include "cgroupfs/state_file.h"
#include "cgroupfs/undo_file.h"
#include "policy/plan/container_plan.h"
#include "support/fake_kernel.h"
#include "support/plans.h"
#include "support/support.h"
#include "tested_kernel.h"
#include "topology/base/text.h"
#include "topology/interrupts.h"
#include "topology/process.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class AnyKernel : public testing::TestWithParam<std::string>, public TestedKernel {
 protected:
  AnyKernel() : TestedKernel(GetParam()) { machine.memory_nodes = {0}; }

  void TearDown() override {
    (void)kernel->systemd().stop("suite.slice");
    (void)kernel->remove_path(kRecordFile);
  }

  UndoLog log() const { return must(load_undo_log(kernel->root())); }
  // Returns "cgroup file outcome" for all that was not in place.
  std::vector<std::string> carry_out(const Plan& plan) {
    must(kernel->make_folder(kStateFolder));
    std::vector<std::string> outcomes;
    for (const Change& one : enforce(*kernel, plan, log(), machine, {}).changes)
      outcomes.push_back(one.resource.folder() + " " + one.file + " " + std::string(outcome_word(one.outcome)));
    return outcomes;
  }
  std::vector<std::string> apply(const Cgroup& cgroup, const std::vector<Desired>& values) {
    return carry_out(plan_wanting({{cgroup, values}}, hierarchy(), machine, log()));
  }
  std::vector<std::string> revert() { return carry_out(plan_wanting({}, hierarchy(), machine, log())); }
  std::vector<std::string> move_to_cpu_1(const Resource& resource) {
    Plan plan;
    plan.parts = {Part::kQuiet};
    plan.online = machine.online;
    const std::optional<Value> now = CpuSet{0};
    plan.desired = {{.resource = resource, .value = CpuSet{1}, .seen = now, .earlier = now}};
    return carry_out(plan);
  }

  Machine machine = regular_machine(1, 8, 1);
};

TEST_P(AnyKernel, NoMaskIsLeftWithoutAnOnlineCpu) {
  if (fake != nullptr) fake->add_interrupt(4, "ttyS0");
  for (const char* path : {"/proc/irq/default_smp_affinity", "/sys/devices/virtual/workqueue/cpumask"})
    EXPECT_EQ(error_of(kernel->write_attribute(path, "0")), EINVAL) << path;
  EXPECT_EQ(error_of(kernel->write_attribute("/proc/irq/4/smp_affinity_list", "")), EINVAL);
}

TEST_P(AnyKernel, AManagedInterruptAndABoundThreadAreRefusedForGood) {
  if (fake != nullptr) {
    fake->add_interrupt(30, "virtio0-req.0");
    fake->managed_interrupts = {30};
    fake->add_kernel_thread("ksoftirqd/0", {0}, /*is_bound=*/true);
  }
  const std::vector<Interrupt> interrupts = must(read_interrupts(kernel->root()));
  const auto queue =
      std::ranges::find_if(interrupts, [](const Interrupt& one) { return one.device.ends_with("-req.0"); });
  ASSERT_NE(queue, interrupts.end());
  EXPECT_THAT(move_to_cpu_1(Resource::numbered(Kind::kInterruptAffinity, queue->number)),
              ElementsAre(testing::EndsWith(" unmovable")));

  int thread = 1;
  while (thread < 1000 && read_process(kernel->root(), thread).value_or(Process()).name != "ksoftirqd/0") ++thread;
  const std::uint64_t start = read_process(kernel->root(), thread).value().start_ticks;
  EXPECT_THAT(move_to_cpu_1(Resource::of_process(Kind::kThreadAffinity, thread, start)),
              ElementsAre(testing::EndsWith(" unmovable")));
}

INSTANTIATE_TEST_SUITE_P(, AnyKernel, testing::ValuesIn(and_the_real_one({"fake_v1", "fake_v2"})),
                         [](const auto& test) { return test.param; });

TEST_P(AnyKernel, RemovesOnlyAnEmptyCgroup) {
  create("/suite", "0-3");
  create("/suite/pod", "0-3");
  const auto remove = [&](const char* cgroup) {
    return error_of(kernel->remove_path(hierarchy().folder(Controller::kCpuset, cgroup)));
  };
  EXPECT_EQ(remove("/suite"), EBUSY);
  ASSERT_EQ(put_process_in("/suite/pod"), 0);
  EXPECT_EQ(remove("/suite/pod"), EBUSY);
  EXPECT_EQ(write("", Controller::kCpuset, "cgroup.procs", std::to_string(tasks.back())), 0);
  EXPECT_EQ(remove("/suite/pod"), 0);
  EXPECT_EQ(write("/suite/pod", Kind::kCpus, "0"), ENOENT);
}

TEST_P(AnyKernel, KeepsCpusetsNestedOnV1AndCutsThemOnV2) {
  create("/suite", "0-3");
  create("/suite/pod", "2-3");
  EXPECT_EQ(write("/suite/pod", Kind::kCpus, "3-5"), is_v1() ? EACCES : 0);
  EXPECT_EQ(write("/suite", Kind::kCpus, "0,3"), is_v1() ? EBUSY : 0);
  const char* effective = is_v1() ? "cpuset.effective_cpus" : "cpuset.cpus.effective";
  EXPECT_EQ(kernel->root().attribute(hierarchy().folder(Controller::kCpuset, "/suite/pod/") + effective),
            is_v1() ? "2-3" : "3");
  EXPECT_EQ(write("/suite/pod", Controller::kCpuset, effective, "3"), EINVAL);
  EXPECT_EQ(write("/suite/pod", Kind::kCpus, "x"), EINVAL);
  EXPECT_EQ(write("/suite/pod", Kind::kCpus, "8"), ERANGE);
}

TEST_P(AnyKernel, LeavesNoProcessWithoutACpu) {
  create("/suite");
  EXPECT_EQ(put_process_in("/suite"), is_v1() ? ENOSPC : 0);
  create("/suite", "1");
  ASSERT_EQ(put_process_in("/suite"), 0);
  // On v2, Linux 6.12 still refuses this. Newer kernels take it, and the cgroup then has its parent's CPUs.
  const int emptied = write("/suite", Kind::kCpus, "");
  if (emptied == 0 && !is_v1()) {
    EXPECT_EQ(kernel->root().attribute("/sys/fs/cgroup/suite/cpuset.cpus.effective"), "0-7");
  } else {
    EXPECT_EQ(emptied, ENOSPC);
  }
  EXPECT_EQ(write("/suite", Controller::kCpuset, "cgroup.procs", "4194303"), ESRCH);
}

TEST_P(AnyKernel, RoundsAndChecksNumbers) {
  create("/suite");
  create("/suite/pod");
  EXPECT_EQ(read("/suite", Kind::kMemory), is_v1() ? "9223372036854771712" : "max");
  EXPECT_EQ(write("/suite", Kind::kMemory, "1000000000"), 0);
  EXPECT_EQ(read("/suite", Kind::kMemory), "999997440");
  EXPECT_EQ(write("/suite", Kind::kCpuWeight, "20000"), is_v1() ? 0 : ERANGE);
  EXPECT_EQ(write("/suite", Kind::kPids, "many"), EINVAL);
  EXPECT_EQ(write("/suite", Kind::kCpuQuota, "50000"), 0);
  EXPECT_EQ(read("/suite", Kind::kCpuQuota), is_v1() ? "50000" : "50000 100000");
  EXPECT_EQ(write("/suite/pod", Kind::kCpuQuota, "60000"), is_v1() ? EINVAL : 0);
}

TEST_P(AnyKernel, HasAControllersFilesOnlyWhereItIsEnabled) {
  must(kernel->create_cgroup("/suite", {Controller::kPids}));
  must(kernel->create_cgroup("/suite/pod", {Controller::kPids}));
  EXPECT_EQ(write("/suite/pod", Kind::kPids, "7"), 0);
  EXPECT_EQ(read("/suite/pod", Kind::kPids), "7");
  EXPECT_EQ(write("/suite/pod", Kind::kMemory, "1073741824"), ENOENT);
  if (is_v1()) return;
  EXPECT_EQ(write("/suite/pod", Controller::kCpu, "cgroup.subtree_control", "+memory"), ENOENT);
  EXPECT_EQ(write("", Controller::kCpu, "cgroup.subtree_control", "-pids"), EBUSY);
  EXPECT_EQ(write("/suite", Controller::kCpu, "cgroup.subtree_control", "-pids"), 0);
  EXPECT_EQ(read("/suite/pod", Kind::kPids), "(absent)");
}

TEST_P(AnyKernel, SystemdWritesWhatItIsToldAndRemembersIt) {
  Systemd& systemd = kernel->systemd();
  must(systemd.start_transient("suite.slice", {{"TasksAccounting", true}}));
  EXPECT_EQ(error_of(systemd.start_transient("suite.slice", {})), EEXIST);
  EXPECT_EQ(must(systemd.text("suite.slice", "ControlGroup")), "/suite.slice");
  EXPECT_EQ(must(systemd.number("suite.slice", "TasksMax")), kUnlimited);
  must(systemd.set_properties("suite.slice", {{"TasksMax", std::uint64_t{9}}}));
  EXPECT_EQ(read("/suite.slice", Kind::kPids), "9");
  EXPECT_EQ(write("/suite.slice", Kind::kPids, "5"), 0);
  EXPECT_EQ(must(systemd.number("suite.slice", "TasksMax")), 9U);
  EXPECT_EQ(error_of(systemd.stop("no-such.scope")), ENOENT);
}

TEST_P(AnyKernel, TheEnforcerCreatesSetsAndRestoresThroughBothDrivers) {
  for (const CgroupName& name : {CgroupName{"/suite", ""}, CgroupName{"/suite.slice", "suite.slice"}}) {
    const Cgroup cgroup{.role = Role::kKubeReserved, .name = name};
    const std::vector values{want(Kind::kCpus, cpus("0-1")), want(Kind::kMems, cpus("0")),
                             want(Kind::kPids, std::uint64_t{50})};
    EXPECT_THAT(apply(cgroup, values), testing::Each(testing::EndsWith(" changed")));
    EXPECT_EQ(read(name.path, Kind::kCpus) + " " + read(name.path, Kind::kPids), "0-1 50");
    EXPECT_THAT(apply(cgroup, values), IsEmpty());
    ASSERT_EQ(write(name.path, Kind::kPids, "9"), 0);
    EXPECT_THAT(apply(cgroup, values), ElementsAre(name.path + " pids.max changed"));
    EXPECT_THAT(revert(), testing::Each(testing::EndsWith(" changed")));
    EXPECT_EQ(read(name.path, Kind::kCpus) + " " + read(name.path, Kind::kPids), "0-7 max");
    EXPECT_FALSE(kernel->root().exists(kRecordFile));
  }
}

TEST_P(AnyKernel, TheEnforcerMovesABusyTreeToOtherCpusAndBack) {
  create("/suite", "0-1");
  create("/suite/pod", "0-1");
  ASSERT_EQ(put_process_in("/suite/pod"), 0);
  EXPECT_THAT(apply({.name = {"/suite", ""}}, {want(Kind::kCpus, cpus("4-5"))}),
              ElementsAre("/suite cpuset.cpus changed"));
  EXPECT_EQ(read("/suite/pod", Kind::kCpus), is_v1() ? "4-5" : "0-1");
  revert();
  EXPECT_EQ(read("/suite", Kind::kCpus) + " " + read("/suite/pod", Kind::kCpus), "0-1 0-1");
}

TEST_P(AnyKernel, TheEnforcerReportsARefusalAndStillWritesTheRest) {
  create("/suite", "0-3");
  EXPECT_THAT(apply({.name = {"/suite", ""}}, {want(Kind::kCpus, cpus("8")), want(Kind::kPids, std::uint64_t{50})}),
              ElementsAre("/suite cpuset.cpus failed", "/suite pids.max changed"));
}

TEST_P(AnyKernel, TheEnforcerPinsAContainerAndLiftsItsQuotaWithTheSameUndo) {
  for (const char* cgroup : {"/suite", "/suite/pod", "/suite/pod/app"}) create(cgroup, "0-7");
  for (const char* cgroup : {"/suite/pod", "/suite/pod/app"}) ASSERT_EQ(write(cgroup, Kind::kCpuQuota, "200000"), 0);
  Placement placement{.reserved = cpus("0-1"), .shared_pool = cpus("2-7"), .containers = {{"id", {"/suite/pod/app"}}}};
  placement.pods["uid"].running["id"].exclusive = cpus("2-3");
  const auto values = [&] {
    const auto quota = [&](const char* cgroup) { return std::string(words(read(cgroup, Kind::kCpuQuota))[0]); };
    return std::vector{read("/suite/pod/app", Kind::kCpus), quota("/suite/pod/app"), quota("/suite/pod")};
  };
  const char* none = is_v1() ? "-1" : "max";
  Plan plan = plan_wanting({}, hierarchy(), machine);
  plan.parts = {Part::kContainers};
  plan_containers(plan, placement, {});
  EXPECT_EQ(carry_out(plan).size(), 3U);
  EXPECT_THAT(values(), ElementsAre("2-3", none, none));
  EXPECT_EQ(revert().size(), 3U);
  EXPECT_THAT(values(), ElementsAre("0-7", "200000", "200000"));
}

// Only the fake kernel can put another writer between a write and its reading back.
class WithAnotherWriter : public AnyKernel {
 protected:
  // The other writer changes the weight just before the enforcer reads it back, that many times.
  std::vector<std::string> apply_overwritten(int times) {
    create("/suite", "0-7");
    fake->before_change = [this](const std::string& path) {
      weight_is_new = weight_is_new || path == hierarchy().path(Kind::kCpuWeight, "/suite");
      return Result<void>();
    };
    fake->before_read = [this, times](const std::string& /*path*/) mutable {
      if (weight_is_new && times-- > 0) write("/suite", Kind::kCpuWeight, "77");
      weight_is_new = false;
      return Result<void>();
    };
    return apply({.name = {"/suite", ""}},
                 {want(Kind::kCpuWeight, std::uint64_t{20}), want(Kind::kPids, std::uint64_t{50})});
  }
  std::string weight(const char* outcome) const {
    return std::string("/suite ") + file(Kind::kCpuWeight).file + " " + outcome;
  }

  bool weight_is_new = false;
};

INSTANTIATE_TEST_SUITE_P(, WithAnotherWriter, testing::Values("fake_v1", "fake_v2"),
                         [](const auto& test) { return test.param; });

TEST_P(WithAnotherWriter, TheEnforcerOutlastsAShortBurstOfWrites) {
  EXPECT_THAT(apply_overwritten(2), ElementsAre(weight("changed"), "/suite pids.max changed"));
  EXPECT_EQ(read("/suite", Kind::kCpuWeight), "20");
}

TEST_P(WithAnotherWriter, TheEnforcerReportsAWriterThatGoesOn) {
  EXPECT_THAT(apply_overwritten(1000), ElementsAre(weight("failed"), "/suite pids.max changed"));
}

}  // namespace
}  // namespace coreward
