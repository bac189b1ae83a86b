// One suite for the fake kernel and the real one. In a guest it runs on both; anywhere else it leaves the real one
// alone.
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "cgroupfs/enforcer.h"
#include "cgroupfs/record_file.h"
#include "cgroupfs/state_file.h"
#include "cgroupfs/tunables.h"
#include "policy/plan/container_plan.h"
#include "support/fake_kernel.h"
#include "support/support.h"
#include "topology/base/text.h"
#include "topology/interrupts.h"
#include "topology/process.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> kernels() {
  // As tests/vm/node/__init__.py tells a guest.
  if (Root().exists("/etc/systemd/system/job.service") && std::getenv("COREWARD_TEST_DRIVER") != nullptr)
    return {"fake_v1", "fake_v2", "real"};
  return {"fake_v1", "fake_v2"};
}

int error_of(const Result<void>& outcome) { return outcome ? 0 : outcome.error().error_number; }

class AnyKernel : public testing::TestWithParam<std::string> {
 protected:
  AnyKernel() {
    if (GetParam() == "real") {
      kernel = make_live_kernel(Hierarchy::detect(Root()));
    } else {
      fake = new FakeKernel(GetParam() == "fake_v1" ? CgroupVersion::kV1 : CgroupVersion::kV2);
      kernel.reset(fake);
    }
    machine.memory_nodes = {0};
  }

  void TearDown() override {
    for (const int task : tasks) {
      if (fake == nullptr) ::kill(task, SIGKILL);
      if (fake == nullptr) ::waitpid(task, nullptr, 0);
    }
    (void)kernel->systemd().stop("suite.slice");
    for (const char* cgroup : {"/suite/pod/app", "/suite/pod", "/suite", "/suite.slice"}) {
      for (const std::string& folder : hierarchy().folders(cgroup)) (void)kernel->remove_path(folder);
    }
    (void)kernel->remove_path(kRecordFile);
  }

  const Hierarchy& hierarchy() const { return kernel->hierarchy(); }
  bool is_v1() const { return hierarchy().is_v1(); }
  const AttributeFile& file(Attribute attribute) const { return file_for(hierarchy().version(), attribute); }
  std::string read(const std::string& cgroup, Attribute attribute) const {
    return kernel->root().attribute(hierarchy().path(file(attribute), cgroup)).value_or("(absent)");
  }
  int write(const std::string& cgroup, Attribute attribute, const std::string& value) {
    return error_of(kernel->write_attribute(hierarchy().path(file(attribute), cgroup), value));
  }
  int write(const std::string& cgroup, Controller controller, const char* name, const std::string& value) {
    return error_of(kernel->write_attribute(hierarchy().folder(controller, cgroup) + "/" + name, value));
  }

  // With every controller that we set, and on v1 with a blank cpuset.
  void create(const std::string& cgroup) {
    for (const Controller controller : parse_controllers("cpu cpuset memory pids")) {
      if (!is_v1()) {
        ASSERT_EQ(
            write(parent_of(cgroup), controller, "cgroup.subtree_control", std::string("+") + name_of(controller)), 0);
      }
      must(kernel->make_folder(hierarchy().folder(controller, cgroup)));
    }
  }
  void create(const std::string& cgroup, const std::string& cpuset) {
    create(cgroup);
    ASSERT_EQ(write(cgroup, Attribute::kMems, "0"), 0);
    ASSERT_EQ(write(cgroup, Attribute::kCpus, cpuset), 0);
  }
  int put_process_in(const std::string& cgroup) {
    tasks.push_back(fake != nullptr ? fake->spawn() : ::fork());
    while (tasks.back() == 0) ::pause();
    return write(cgroup, Controller::kCpuset, "cgroup.procs", std::to_string(tasks.back()));
  }

  WantedValue want(Attribute attribute, AttributeValue value) const {
    return wanted_in(file(attribute), std::move(value));
  }
  // Returns "cgroup file outcome" for all that was not in place. An empty plan reverts.
  std::vector<std::string> apply(std::vector<CgroupPlan> cgroups) {
    NodePlan plan;
    plan.version = hierarchy().version();
    plan.cgroups = std::move(cgroups);
    must(kernel->make_folder(kStateFolder));
    std::vector<std::string> outcomes;
    for (const Difference& one : enforce(*kernel, plan, must(load_record(kernel->root())), machine, {}).items)
      outcomes.push_back(one.cgroup + " " + one.file + " " + std::string(outcome_word(one.state)));
    return outcomes;
  }

  std::unique_ptr<Kernel> kernel;
  FakeKernel* fake = nullptr;
  Machine machine = regular_machine(1, 8, 1);
  std::vector<int> tasks;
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
  const TunableId id{.tunable = Tunable::kInterruptAffinity, .subject = std::to_string(queue->number)};
  const Result<std::string> moved = write_tunable(*kernel, {.id = id, .value = "1"});
  ASSERT_FALSE(moved);
  EXPECT_TRUE(is_lasting_refusal(id.tunable, moved.error())) << moved.error().message;

  int thread = 1;
  while (thread < 1000 && read_process(kernel->root(), thread).value_or(Process()).name != "ksoftirqd/0") ++thread;
  const Result<void> pinned = kernel->set_affinity(thread, {1});
  ASSERT_FALSE(pinned);
  EXPECT_TRUE(is_lasting_refusal(Tunable::kThreadAffinity, pinned.error())) << pinned.error().message;
}

INSTANTIATE_TEST_SUITE_P(, AnyKernel, testing::ValuesIn(kernels()), [](const auto& test) { return test.param; });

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
  EXPECT_EQ(write("/suite/pod", Attribute::kCpus, "0"), ENOENT);
}

TEST_P(AnyKernel, KeepsCpusetsNestedOnV1AndCutsThemOnV2) {
  create("/suite", "0-3");
  create("/suite/pod", "2-3");
  EXPECT_EQ(write("/suite/pod", Attribute::kCpus, "3-5"), is_v1() ? EACCES : 0);
  EXPECT_EQ(write("/suite", Attribute::kCpus, "0,3"), is_v1() ? EBUSY : 0);
  const char* effective = is_v1() ? "cpuset.effective_cpus" : "cpuset.cpus.effective";
  EXPECT_EQ(kernel->root().attribute(hierarchy().folder(Controller::kCpuset, "/suite/pod/") + effective),
            is_v1() ? "2-3" : "3");
  EXPECT_EQ(write("/suite/pod", Controller::kCpuset, effective, "3"), EINVAL);
  EXPECT_EQ(write("/suite/pod", Attribute::kCpus, "x"), EINVAL);
  EXPECT_EQ(write("/suite/pod", Attribute::kCpus, "8"), ERANGE);
}

TEST_P(AnyKernel, LeavesNoProcessWithoutACpu) {
  create("/suite");
  EXPECT_EQ(put_process_in("/suite"), is_v1() ? ENOSPC : 0);
  create("/suite", "1");
  ASSERT_EQ(put_process_in("/suite"), 0);
  // On v2, Linux 6.12 still refuses this. Newer kernels take it, and the cgroup then has its parent's CPUs.
  const int emptied = write("/suite", Attribute::kCpus, "");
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
  EXPECT_EQ(read("/suite", Attribute::kMemory), is_v1() ? "9223372036854771712" : "max");
  EXPECT_EQ(write("/suite", Attribute::kMemory, "1000000000"), 0);
  EXPECT_EQ(read("/suite", Attribute::kMemory), "999997440");
  EXPECT_EQ(write("/suite", Attribute::kCpuWeight, "20000"), is_v1() ? 0 : ERANGE);
  EXPECT_EQ(write("/suite", Attribute::kPids, "many"), EINVAL);
  EXPECT_EQ(write("/suite", Attribute::kCpuQuota, "50000"), 0);
  EXPECT_EQ(read("/suite", Attribute::kCpuQuota), is_v1() ? "50000" : "50000 100000");
  EXPECT_EQ(write("/suite/pod", Attribute::kCpuQuota, "60000"), is_v1() ? EINVAL : 0);
}

TEST_P(AnyKernel, HasAControllersFilesOnlyWhereItIsEnabled) {
  must(kernel->create_cgroup("/suite", {Controller::kPids}));
  must(kernel->create_cgroup("/suite/pod", {Controller::kPids}));
  EXPECT_EQ(write("/suite/pod", Attribute::kPids, "7"), 0);
  EXPECT_EQ(read("/suite/pod", Attribute::kPids), "7");
  EXPECT_EQ(write("/suite/pod", Attribute::kMemory, "1073741824"), ENOENT);
  if (is_v1()) return;
  EXPECT_EQ(write("/suite/pod", Controller::kCpu, "cgroup.subtree_control", "+memory"), ENOENT);
  EXPECT_EQ(write("", Controller::kCpu, "cgroup.subtree_control", "-pids"), EBUSY);
  EXPECT_EQ(write("/suite", Controller::kCpu, "cgroup.subtree_control", "-pids"), 0);
  EXPECT_EQ(read("/suite/pod", Attribute::kPids), "(absent)");
}

TEST_P(AnyKernel, SystemdWritesWhatItIsToldAndRemembersIt) {
  Systemd& systemd = kernel->systemd();
  must(systemd.start_transient("suite.slice", {{"TasksAccounting", true}}));
  EXPECT_EQ(error_of(systemd.start_transient("suite.slice", {})), EEXIST);
  EXPECT_EQ(must(systemd.text("suite.slice", "ControlGroup")), "/suite.slice");
  EXPECT_EQ(must(systemd.number("suite.slice", "TasksMax")), kUnlimited);
  must(systemd.set_properties("suite.slice", {{"TasksMax", std::uint64_t{9}}}));
  EXPECT_EQ(read("/suite.slice", Attribute::kPids), "9");
  EXPECT_EQ(write("/suite.slice", Attribute::kPids, "5"), 0);
  EXPECT_EQ(must(systemd.number("suite.slice", "TasksMax")), 9U);
  EXPECT_EQ(error_of(systemd.stop("no-such.scope")), ENOENT);
}

TEST_P(AnyKernel, TheEnforcerCreatesSetsAndRestoresThroughBothDrivers) {
  for (const CgroupName& name : {CgroupName{"/suite", ""}, CgroupName{"/suite.slice", "suite.slice"}}) {
    const CgroupPlan plan{.role = Role::kKubeReserved,
                          .name = name,
                          .wants = {want(Attribute::kCpus, cpus("0-1")), want(Attribute::kMems, cpus("0")),
                                    want(Attribute::kPids, std::uint64_t{50})}};
    EXPECT_THAT(apply({plan}), testing::Each(testing::EndsWith(" changed")));
    EXPECT_EQ(read(name.path, Attribute::kCpus) + " " + read(name.path, Attribute::kPids), "0-1 50");
    EXPECT_THAT(apply({plan}), IsEmpty());
    ASSERT_EQ(write(name.path, Attribute::kPids, "9"), 0);
    EXPECT_THAT(apply({plan}), ElementsAre(name.path + " pids.max changed"));
    EXPECT_THAT(apply({}), testing::Each(testing::EndsWith(" changed")));
    EXPECT_EQ(read(name.path, Attribute::kCpus) + " " + read(name.path, Attribute::kPids), "0-7 max");
    EXPECT_FALSE(kernel->root().exists(kRecordFile));
  }
}

TEST_P(AnyKernel, TheEnforcerMovesABusyTreeToOtherCpusAndBack) {
  create("/suite", "0-1");
  create("/suite/pod", "0-1");
  ASSERT_EQ(put_process_in("/suite/pod"), 0);
  EXPECT_THAT(apply({{.name = {"/suite", ""}, .wants = {want(Attribute::kCpus, cpus("4-5"))}}}),
              ElementsAre("/suite cpuset.cpus changed"));
  EXPECT_EQ(read("/suite/pod", Attribute::kCpus), is_v1() ? "4-5" : "0-1");
  apply({});
  EXPECT_EQ(read("/suite", Attribute::kCpus) + " " + read("/suite/pod", Attribute::kCpus), "0-1 0-1");
}

TEST_P(AnyKernel, TheEnforcerReportsARefusalAndStillWritesTheRest) {
  create("/suite", "0-3");
  EXPECT_THAT(apply({{.name = {"/suite", ""},
                      .wants = {want(Attribute::kCpus, cpus("8")), want(Attribute::kPids, std::uint64_t{50})}}}),
              ElementsAre("/suite cpuset.cpus failed", "/suite pids.max changed"));
}

TEST_P(AnyKernel, TheEnforcerPinsAContainerAndLiftsItsQuotaWithTheSameUndo) {
  for (const char* cgroup : {"/suite", "/suite/pod", "/suite/pod/app"}) create(cgroup, "0-7");
  for (const char* cgroup : {"/suite/pod", "/suite/pod/app"})
    ASSERT_EQ(write(cgroup, Attribute::kCpuQuota, "200000"), 0);
  Placement placement{.reserved = cpus("0-1"), .shared_pool = cpus("2-7"), .containers = {{"id", {"/suite/pod/app"}}}};
  placement.pods["uid"].running["id"].exclusive = cpus("2-3");
  const auto values = [&] {
    const auto quota = [&](const char* cgroup) { return std::string(words(read(cgroup, Attribute::kCpuQuota))[0]); };
    return std::vector{read("/suite/pod/app", Attribute::kCpus), quota("/suite/pod/app"), quota("/suite/pod")};
  };
  const char* none = is_v1() ? "-1" : "max";
  EXPECT_EQ(apply(plan_containers(placement, hierarchy().version(), {}).cgroups).size(), 3U);
  EXPECT_THAT(values(), ElementsAre("2-3", none, none));
  EXPECT_EQ(apply({}).size(), 3U);
  EXPECT_THAT(values(), ElementsAre("0-7", "200000", "200000"));
}

// Only the fake kernel can put another writer between a write and its reading back.
class WithAnotherWriter : public AnyKernel {
 protected:
  // The enforcer writes the weight and then the limit, and the other writer comes between the two that many times.
  std::vector<std::string> apply_overwritten(int times) {
    create("/suite", "0-7");
    fake->before_change = [this, times](const std::string& path) mutable {
      if (path.ends_with("/pids.max") && times-- > 0) write("/suite", Attribute::kCpuWeight, "77");
      return Result<void>();
    };
    return apply(
        {{.name = {"/suite", ""},
          .wants = {want(Attribute::kCpuWeight, std::uint64_t{20}), want(Attribute::kPids, std::uint64_t{50})}}});
  }
  std::string weight(const char* outcome) const {
    return std::string("/suite ") + file(Attribute::kCpuWeight).name + " " + outcome;
  }
};

INSTANTIATE_TEST_SUITE_P(, WithAnotherWriter, testing::Values("fake_v1", "fake_v2"),
                         [](const auto& test) { return test.param; });

TEST_P(WithAnotherWriter, TheEnforcerOutlastsAShortBurstOfWrites) {
  EXPECT_THAT(apply_overwritten(2), ElementsAre(weight("changed"), "/suite pids.max changed"));
  EXPECT_EQ(read("/suite", Attribute::kCpuWeight), "20");
}

TEST_P(WithAnotherWriter, TheEnforcerReportsAWriterThatGoesOn) {
  EXPECT_THAT(apply_overwritten(1000), ElementsAre(weight("failed"), "/suite pids.max changed"));
}

}  // namespace
}  // namespace coreward
