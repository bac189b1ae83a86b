// Cpuset partitions, on each generation of the fake kernel and, in a guest, on the real one.
#include <array>
#include <cerrno>
#include <map>
#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sched.h>

#include "tested_kernel.h"

namespace coreward {
namespace {

constexpr const char* kPods = "/suite";
constexpr const char* kPod = "/suite/pod";
constexpr const char* kApp = "/suite/pod/app";
constexpr const char* kSide = "/suite/pod/side";
constexpr const char* kOtherPod = "/suite/other";
constexpr const char* kOther = "/suite/other/app";
constexpr const char* kHost = "/suite-host";
constexpr std::array kTree{kPods, kPod, kApp, kSide, kOtherPod, kOther, kHost};

// The fake that stands for the guest's kernel.
std::string fake_of_guest() {
  if (!Root().exists("/sys/fs/cgroup/cpuset.cpus.isolated")) return "fake_6_1";
  return Root().attribute("/proc/sys/kernel/osrelease").value_or("").starts_with("6.") ? "fake_6_12" : "fake_7_2";
}

// Two pods and a service of the host, on a node with isolcpus=6,7. Each container and the service has a process.
struct PodTree : TestedKernel {
  explicit PodTree(const std::string& name)
      : TestedKernel(name), release(release_named(name == "real" ? fake_of_guest() : name)) {
    if (fake != nullptr) fake->boot_isolated = {6, 7};
    if (is_v1()) return;
    for (const char* cgroup : kTree) create(cgroup);
    for (const char* cgroup : {kApp, kSide, kOther, kHost}) start(cgroup);
  }

  void start(const std::string& cgroup) {
    EXPECT_EQ(put_process_in(cgroup), 0);
    processes[cgroup] = tasks.back();
  }
  void stop(const std::string& cgroup) {
    end_process(processes.at(cgroup));
    std::erase(tasks, processes.at(cgroup));
  }
  void remove(const std::string& cgroup) {
    stop(cgroup);
    must(kernel->remove_path(hierarchy().folder(Controller::kCpuset, cgroup)));
  }
  int set_online(int cpu, bool online) {
    if (fake == nullptr)
      return error_of(
          kernel->write_attribute(fmt::format("/sys/devices/system/cpu/cpu{}/online", cpu), online ? "1" : "0"));
    fake->set_online(cpu, online);
    return fake->online().contains(cpu) == online ? 0 : EBUSY;
  }

  int set(const std::string& cgroup, const std::string& suffix, const std::string& value) const {
    return write(cgroup, Controller::kCpuset, ("cpuset.cpus" + suffix).c_str(), value);
  }
  int set_cpus(const std::string& cgroup, const std::string& list) const { return set(cgroup, "", list); }
  int set_exclusive(const std::string& cgroup, const std::string& list) const {
    return set(cgroup, ".exclusive", list);
  }
  // Returns what it then is.
  std::string become(const std::string& cgroup, const std::string& type) const {
    EXPECT_EQ(set(cgroup, ".partition", type), 0);
    return state(cgroup);
  }
  std::string partition(const std::string& cgroup, const std::string& list, const std::string& type = "root") const {
    for (const std::string& level : levels_of(cgroup)) EXPECT_EQ(set_exclusive(level, list), 0) << level;
    return become(cgroup, type);
  }

  std::string get(const std::string& cgroup, const std::string& suffix) const {
    return kernel->root().attribute("/sys/fs/cgroup" + cgroup + "/cpuset.cpus" + suffix).value_or("(absent)");
  }
  // Without the reason, which the kernel overwrites as it likes.
  std::string state(const std::string& cgroup) const {
    const std::string text = get(cgroup, ".partition");
    return text.substr(0, text.find(" ("));
  }
  std::string effective(const std::string& cgroup) const { return get(cgroup, ".effective"); }
  // Without the CPUs of isolcpus=, which a process has only once its cpuset has changed.
  std::string runs_on(const std::string& cgroup) const {
    const int task = processes.at(cgroup);
    if (fake != nullptr) return (fake->cpus_of(task) & CpuSet::range(0, 5)).str();
    cpu_set_t mask;
    EXPECT_EQ(::sched_getaffinity(task, sizeof mask, &mask), 0);
    CpuSet allowed;
    for (const int cpu : CpuSet::range(0, 5)) {
      if (CPU_ISSET(static_cast<std::size_t>(cpu), &mask)) allowed.insert(cpu);
    }
    return allowed.str();
  }

  Linux release;
  std::map<std::string, int> processes;
};

class AnyRelease : public testing::TestWithParam<std::string>, public PodTree {
 protected:
  AnyRelease() : PodTree(GetParam()) {}
  void SetUp() override {
    if (is_v1()) GTEST_SKIP() << "v1 has no partitions";
  }
  bool is_6_12() const { return release == Linux::k6_12; }
};

class Partitions : public AnyRelease {
 protected:
  void SetUp() override {
    if (is_v1() || release == Linux::k6_1) GTEST_SKIP() << "this kernel has no remote partitions";
  }
};

INSTANTIATE_TEST_SUITE_P(, AnyRelease, testing::ValuesIn(and_the_real_one({"fake_6_1", "fake_6_12", "fake_7_2"})),
                         [](const auto& test) { return test.param; });
INSTANTIATE_TEST_SUITE_P(, Partitions, testing::ValuesIn(and_the_real_one({"fake_6_12", "fake_7_2"})),
                         [](const auto& test) { return test.param; });

TEST_P(AnyRelease, OnlyANewKernelHasExclusiveLists) {
  const bool is_old = release == Linux::k6_1;
  EXPECT_EQ(get(kApp, ".exclusive"), is_old ? "(absent)" : "");
  EXPECT_EQ(get(kApp, ".exclusive.effective"), is_old ? "(absent)" : "");
  EXPECT_EQ(get("", ".exclusive") + get("", ".partition"), "(absent)(absent)");
  EXPECT_EQ(set_exclusive(kApp, "8"), is_old ? ENOENT : ERANGE);
  EXPECT_EQ(set_exclusive(kApp, "x"), is_old ? ENOENT : EINVAL);
  EXPECT_EQ(set(kApp, ".partition", "owner"), EINVAL);
  EXPECT_EQ(state(kApp), "member");
  ASSERT_EQ(set_cpus(kApp, "2-3"), 0);
  ASSERT_EQ(become(kApp, "isolated"), "isolated invalid");
  EXPECT_THAT(get(kApp, ".partition"),
              testing::HasSubstr(is_old ? "(Parent is not a partition root)" : "(Invalid cpu list"));
  EXPECT_EQ(runs_on(kSide), "0-5");
}

TEST_P(Partitions, TakeTheirCpusFromEverybodyElse) {
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  EXPECT_EQ(runs_on(kApp), "2-3");
  for (const char* cgroup : {"", kPods, kPod}) EXPECT_EQ(effective(cgroup), "0-1,4-7") << cgroup;
  for (const char* cgroup : {kSide, kOther, kHost}) EXPECT_EQ(runs_on(cgroup), "0-1,4-5") << cgroup;
  for (const char* list : {"0-7", "2-3", "3"}) {
    for (const char* cgroup : {kOther, kHost}) {
      EXPECT_EQ(set_cpus(cgroup, list), 0);
      EXPECT_EQ(runs_on(cgroup), "0-1,4-5") << cgroup << " " << list;
    }
  }
  EXPECT_EQ(state(kApp), "root");
  EXPECT_EQ(become(kApp, "member"), "member");
  EXPECT_EQ(runs_on(kOther), "3");
}

TEST_P(Partitions, AreListedInTheRootOnlyWhileIsolated) {
  const auto isolated = [&] { return (cpus(get("", ".isolated")) & CpuSet::range(0, 5)).str(); };
  ASSERT_EQ(partition(kApp, "2-3", "isolated"), "isolated");
  EXPECT_EQ(isolated(), "2-3");
  EXPECT_EQ(become(kApp, "root"), "root");
  EXPECT_EQ(isolated(), "");
  EXPECT_EQ(runs_on(kOther), "0-1,4-5");
}

TEST_P(Partitions, IgnoreTheirOwnAndTheirAncestorsCpus) {
  ASSERT_EQ(set_cpus(kApp, "4-5"), 0);
  ASSERT_EQ(set_cpus(kPods, "2-3"), 0);
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  EXPECT_EQ(runs_on(kApp), "2-3");
  // Pods that are left with no CPU get those of the host.
  EXPECT_EQ(runs_on(kOther), "0-1,4-5");
}

TEST_P(Partitions, HoldTheTasksOfAChild) {
  const std::string child = std::string(kApp) + "/container";
  stop(kApp);
  create(child, "2-3");
  start(child);
  ASSERT_EQ(partition(kApp, "2-4"), "root");
  EXPECT_EQ(runs_on(child), "2-3");
  ASSERT_EQ(set_cpus(child, "5"), 0);
  EXPECT_EQ(runs_on(child), "2-4");
}

TEST_P(Partitions, AListMayNotHoldAllOfASiblingsCpusNorAnyOfItsList) {
  for (const auto& [list, error] : {std::pair("2-3", EINVAL), {"3", EINVAL}, {"3-4", 0}, {"0-7", 0}}) {
    ASSERT_EQ(set_cpus(kOtherPod, list), 0);
    EXPECT_EQ(set_exclusive(kPod, "2-3"), error) << list;
    ASSERT_EQ(set_exclusive(kPod, ""), 0);
  }
  ASSERT_EQ(set_exclusive(kOtherPod, "3-4"), 0);
  EXPECT_EQ(set_exclusive(kPod, "2-3"), EINVAL);
}

TEST_P(Partitions, AnOverlappingSiblingPreventsOneOnLinux612) {
  ASSERT_EQ(set_cpus(kSide, "0-7"), 0);
  EXPECT_EQ(partition(kApp, "2-3"), is_6_12() ? "root invalid" : "root");
  EXPECT_EQ(runs_on(kSide), is_6_12() ? "0-5" : "0-1,4-5");
}

TEST_P(Partitions, OneThatASiblingHasInvalidatedKeepsItsCpusUntilItIsAMember) {
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  ASSERT_EQ(set_cpus(kSide, "0-7"), 0);
  EXPECT_EQ(get(kApp, ".partition"), is_6_12() ? "root invalid" : "root");
  EXPECT_EQ(runs_on(kApp) + " " + runs_on(kSide), "2-3 0-1,4-5");
  ASSERT_EQ(set_cpus(kSide, "4-7"), 0);
  EXPECT_EQ(become(kApp, "root"), is_6_12() ? "root invalid" : "root");
  EXPECT_EQ(runs_on(kApp), is_6_12() ? "0-1,4-5" : "2-3");
  become(kApp, "member");
  EXPECT_EQ(effective(""), "0-7");
  EXPECT_EQ(become(kApp, "root"), "root");
}

// A partition directly below the root can take a lost CPU, and then gives it back.
void recover(PodTree& tree, const char* lost) {
  ASSERT_EQ(tree.set_exclusive(kPod, ""), 0);
  ASSERT_EQ(tree.set_exclusive(kPods, ""), 0);
  ASSERT_EQ(tree.set_cpus(kHost, lost), 0);
  tree.become(kHost, "root");
  tree.become(kHost, "member");
  EXPECT_EQ(tree.effective(""), "0-7");
}

TEST_P(Partitions, Linux612LosesTheCpusOfOneThatIsRemovedWhileInvalid) {
  if (fake == nullptr && is_6_12()) GTEST_SKIP() << "Linux 6.12 has crashed in a run that included this test";
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  ASSERT_EQ(set_cpus(kSide, "0-7"), 0);
  remove(kApp);
  EXPECT_EQ(effective(""), is_6_12() ? "0-1,4-7" : "0-7");
  if (fake != nullptr) {
    EXPECT_EQ(fake->lost_cpus(), is_6_12() ? cpus("2-3") : CpuSet());
  }
  recover(*this, "2-3");
}

TEST_P(Partitions, OneWithoutAListLosesTheCpusThatItGivesUp) {
  ASSERT_EQ(set_cpus(kApp, "2-3"), 0);
  for (const char* cgroup : {kPods, kPod}) ASSERT_EQ(set_exclusive(cgroup, "2-3"), 0);
  ASSERT_EQ(become(kApp, "root"), "root");
  ASSERT_EQ(set_cpus(kApp, "2"), 0);
  become(kApp, "member");
  EXPECT_EQ(effective(""), "0-2,4-7");
  recover(*this, "3");
}

TEST_P(Partitions, OutlastTheirTasksAndEndWithTheirCgroupButTheAncestorsListsStay) {
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  stop(kApp);
  EXPECT_EQ(runs_on(kOther), "0-1,4-5");
  start(kApp);
  remove(kApp);
  EXPECT_EQ(runs_on(kOther), "0-5");
  EXPECT_EQ(set_exclusive(kOtherPod, "2-3"), EINVAL);
  ASSERT_EQ(set_exclusive(kPod, ""), 0);
  EXPECT_EQ(partition(kOther, "2-3"), "root");
}

TEST_P(Partitions, StayValidThroughAMoveIfTheAncestorsHoldBothSets) {
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  for (const auto& [cgroup, list] :
       {std::pair(kPods, "2-5"), {kPod, "2-5"}, {kApp, "4-5"}, {kPod, "4-5"}, {kPods, "4-5"}}) {
    ASSERT_EQ(set_exclusive(cgroup, list), 0);
    EXPECT_EQ(state(kApp), "root") << cgroup << " " << list;
  }
  EXPECT_EQ(runs_on(kApp) + " " + runs_on(kOther), "4-5 0-3");
}

TEST_P(Partitions, ShrinkWithAnAncestorsListAndDoNotHealOnceItWasEmpty) {
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  ASSERT_EQ(set_exclusive(kPods, "3"), 0);
  EXPECT_EQ(state(kApp) + " " + get(kApp, ".exclusive.effective") + " " + runs_on(kOther), "root 3 0-2,4-5");
  ASSERT_EQ(set_exclusive(kPods, ""), 0);
  ASSERT_EQ(set_exclusive(kPods, "2-3"), 0);
  EXPECT_EQ(state(kApp) + " " + runs_on(kOther), "root invalid 0-5");
  EXPECT_EQ(become(kApp, "root"), "root");
}

TEST_P(Partitions, MayNotGrowOverAllThatTheirParentsOtherTasksHave) {
  ASSERT_EQ(set_cpus(kPods, "2-5"), 0);
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  for (const char* cgroup : {kPods, kPod, kApp}) ASSERT_EQ(set_exclusive(cgroup, "2-5"), 0);
  EXPECT_EQ(state(kApp), "root invalid");
}

TEST_P(Partitions, MayNotTakeEveryCpu) {
  EXPECT_EQ(partition(kApp, "0-7", "isolated"), "isolated invalid");
  EXPECT_EQ(runs_on(kHost), "0-5");
}

TEST_P(Partitions, OnlyAnIsolatedOneMayHaveCpusOfIsolcpus) {
  ASSERT_EQ(partition(kApp, "5"), "root");
  for (const char* cgroup : {kPods, kPod, kApp}) ASSERT_EQ(set_exclusive(cgroup, "5-6"), 0);
  EXPECT_EQ(state(kApp), "root invalid");
  EXPECT_EQ(become(kApp, "isolated"), "isolated");
  // Linux 6.12 checks only when a list is written.
  EXPECT_EQ(become(kApp, "root"), is_6_12() ? "root" : "root invalid");
  EXPECT_EQ(effective(""), "0-4,7");
  become(kApp, "member");
  EXPECT_EQ(become(kApp, "root"), is_6_12() ? "root" : "root invalid");
}

TEST_P(Partitions, FollowHotplugUntilTheLastCpuGoes) {
  ASSERT_EQ(partition(kApp, "2-3"), "root");
  EXPECT_EQ(set_online(3, false), 0);
  EXPECT_EQ(state(kApp) + " " + effective(kApp), "root 2");
  EXPECT_EQ(set_online(3, true), 0);
  EXPECT_EQ(state(kApp) + " " + effective(kApp), "root 2-3");
  EXPECT_EQ(set_online(3, false), 0);
  EXPECT_EQ(set_online(2, false), is_6_12() ? EBUSY : 0);
  for (const int cpu : {2, 3}) EXPECT_EQ(set_online(cpu, true), 0);
  EXPECT_EQ(state(kApp) + " " + effective(kOther), is_6_12() ? "root 0-1,4-7" : "root invalid 0-7");
  EXPECT_EQ(become(kApp, "root"), "root");
}

TEST(FakePartitions, LeavingTheRootOnlyCpusOfIsolcpusIsAHarm) {
  PodTree tree("fake_7_2");
  tree.partition(kApp, "1-5");
  EXPECT_EQ(tree.fake->harms, 0);
  tree.partition(kApp, "0-5");
  EXPECT_GT(tree.fake->harms, 0);
  EXPECT_EQ(tree.fake->cpus_of_cgroup(kHost), cpus("6-7"));
}

std::string all_of(const PodTree& tree) {
  std::string text = tree.effective("") + "\n";
  for (const char* cgroup : kTree) {
    text += fmt::format("{}: {}, effective {}, exclusive {}, runs on {}\n", cgroup, tree.state(cgroup),
                        tree.effective(cgroup), tree.get(cgroup, ".exclusive.effective"),
                        tree.processes.contains(cgroup) ? tree.runs_on(cgroup) : "");
  }
  return text;
}

// It keeps clear of the faults that lose CPUs, which would spoil the guest for other tests.
void write_at_random(PodTree& real, PodTree& fake, unsigned seed) {
  std::mt19937 random(seed);
  const auto pick = [&](const auto& choices) { return std::string(choices[random() % choices.size()]); };
  std::string history = fmt::format("seed {}\n", seed);
  const auto both = [&](const std::string& cgroup, const char* suffix, const std::string& value) {
    history += fmt::format("{}/cpuset.cpus{} = {}\n", cgroup, suffix, value);
    const int real_error = real.set(cgroup, suffix, value);
    const int fake_error = fake.set(cgroup, suffix, value);
    const std::string expected = fmt::format("error {}\n{}", real_error, all_of(real));
    const std::string got = fmt::format("error {}\n{}", fake_error, all_of(fake));
    EXPECT_EQ(got, expected) << history;
    return got == expected;
  };
  const std::array containers{kApp, kApp, kSide, kOther};
  const std::array lists{"", "2", "3", "2-3", "2-3", "3-4", "4-5", "2-5", "2-5"};
  bool is_alike =
      both(kPods, ".exclusive", "2-5") && both(kPod, ".exclusive", "2-4") && both(kApp, ".exclusive", "2-3");
  for (int step = 0; is_alike && step < 30; ++step) {
    const std::string container = pick(containers);
    const std::string cgroup = pick(kTree);
    const std::string list = pick(lists);
    const auto choice = random() % 3;
    if (choice == 0 && !real.get(container, ".exclusive").empty()) {
      is_alike = both(container, ".partition", pick(std::array{"root", "root", "isolated", "member"}));
    } else if (choice == 1) {
      is_alike = both(cgroup, "", list.empty() ? "0-7" : list);
    } else if (!list.empty() || real.state(cgroup) == "member") {
      is_alike = both(cgroup, ".exclusive", list);
    }
    for (const char* other : {kApp, kSide}) {
      if (is_alike && real.get(other, ".partition").ends_with(" invalid"))
        is_alike = both(other, ".partition", "member");
    }
  }
}

class RandomWrites : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, RandomWrites, testing::ValuesIn(and_the_real_one({})),
                         [](const auto& test) { return test.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomWrites);

TEST_P(RandomWrites, HaveTheSameEffectOnTheFake) {
  if (fake_of_guest() == "fake_6_1") GTEST_SKIP() << "this kernel has no remote partitions";
  for (unsigned seed = 1; seed <= 30; ++seed) {
    PodTree real(GetParam());
    PodTree fake(fake_of_guest());
    write_at_random(real, fake, seed);
  }
}

}  // namespace
}  // namespace coreward
