#include <gmock/gmock.h>

#include "policy/plan/plan_cgroups.h"
#include "policy/plan/plan_in_force.h"
#include "support/support.h"

namespace coreward {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

Setting<Quantity> amount(const char* text) { return {must(Quantity::parse(text)), std::string("key of ") + text}; }
Setting<CpuSet> list(const char* text) { return {cpus(text), "the list"}; }

// "path: cpus mems weight memory pids", with "-" for what is not wanted.
std::vector<std::string> summary(const Plan& plan) {
  std::vector<std::string> lines;
  for (const Cgroup& cgroup : plan.cgroups) {
    std::string line = cgroup.name.path + ":";
    for (const Kind limit : {Kind::kCpus, Kind::kMems, Kind::kCpuWeight, Kind::kMemory, Kind::kPids}) {
      const Desired* want = plan.find(limit, cgroup.name.path);
      line += want == nullptr        ? " -"
              : limit <= Kind::kMems ? " " + std::get<CpuSet>(want->value).str()
                                     : " " + std::to_string(std::get<std::uint64_t>(want->value));
    }
    lines.push_back(line);
  }
  return lines;
}

std::vector<std::string> warning_ids(const Plan& plan) {
  std::vector<std::string> ids;
  for (const Diagnostic& warning : plan.warnings) ids.push_back(warning.id);
  return ids;
}

Desired of_pods(const Plan& plan, Kind kind) { return *plan.find(kind, plan.cgroups.at(0).name.path); }

class Planning : public testing::Test {
 protected:
  Planning() {
    machine.memory_bytes = 16'777'216'000;
    machine.pid_limit = 127'000;
  }

  KubeletSettings& kubelet() { return settings.kubelet ? *settings.kubelet : settings.kubelet.emplace(); }
  void use_the_example() {
    kubelet().kube_reserved = {{amount("100m"), amount("100Mi"), amount("738")}, {{"/kube"}}, {Enforcement::kAll}};
    kubelet().system_reserved = {{amount("100m"), amount("100Mi"), amount("1000")}, {{"/system"}}, {Enforcement::kAll}};
    kubelet().memory_eviction.value = kDefaultEviction;
  }
  void take_offline(const char* offline) {
    baseline = plan().baseline;
    machine.online -= cpus(offline);
    std::erase_if(machine.cpus, [&](const Cpu& cpu) { return !machine.online.contains(cpu.id); });
  }
  Result<Plan> attempt() const {
    return plan_cgroups(machine, settings, platform, baseline.value_or(Baseline::of(machine)));
  }
  Plan plan() const { return must(attempt()); }
  std::string pods_cpus() const { return of_pods(plan(), Kind::kCpus).cpus().str(); }

  Machine machine = regular_machine(2, 2, 2);
  Settings settings;
  Platform platform;
  std::optional<Baseline> baseline;
};

TEST_F(Planning, EqualsTheKubeletsOnItsOwnExample) {
  use_the_example();
  EXPECT_THAT(summary(plan()), ElementsAre("/kubepods.slice: 0-7 - 305 16567500800 125262",
                                           "/kube.slice: - - 4 104857600 738", "/system.slice: - - 4 104857600 1000"));
  EXPECT_EQ(plan().allocatable.cpu_milli, 7800);
  EXPECT_EQ(plan().allocatable.memory_bytes, 16462643200);
  EXPECT_THAT(warning_ids(plan()), ElementsAre());

  machine.huge_pages = {{2 << 20, 512}};
  kubelet().enforce_pods.value = false;
  kubelet().kube_reserved.enforcement.value = Enforcement::kCompressible;
  kubelet().system_reserved.enforcement.value = Enforcement::kNone;
  EXPECT_THAT(summary(plan()), ElementsAre("/kubepods.slice: 0-7 - 313 16777216000 127000", "/kube.slice: - - 4 - -"));
  EXPECT_EQ(plan().allocatable.memory_bytes, 15388901376);
}

TEST_F(Planning, RoundsAsTheKubeletDoes) {
  kubelet().memory_eviction.value.fraction = 5.0F / 100;
  EXPECT_EQ(plan().allocatable.memory_bytes, 16'777'216'000 - 838'860'812);
  kubelet().memory_eviction = {};
  kubelet().kube_reserved.amounts.memory = amount("1.1Gi");
  EXPECT_EQ(plan().allocatable.memory_bytes, 16'777'216'000 - 1'181'116'006);
}

TEST_F(Planning, WithNoConfigurationEnforcesNothingAndReleasesNothing) {
  EXPECT_THAT(summary(plan()), ElementsAre());
  EXPECT_FALSE(plan().restores_unlisted);
}

TEST_F(Planning, FromTomlAloneHidesReservedAndIsolatedCpusFromTheScheduler) {
  machine.kernel_isolated = cpus("6-7");
  settings.own.reserved_cpus = list("0-1");
  EXPECT_THAT(summary(plan()),
              ElementsAre("/kubepods.slice: 2-5 - 157 16777216000 120650", "/system.slice: 0-1 - - - -",
                          "/user.slice: 0-1 - - - -", "/init.scope: 0-1 - - - -"));
  EXPECT_EQ(plan().allocatable.cpu_milli, 4000);

  machine.ignore_isolcpus = true;
  platform = {CgroupVersion::kV1, {CgroupDriver::kCgroupfs, false}};
  EXPECT_THAT(summary(plan()), ElementsAre("/kubepods: 2-7 0-1 6144 16777216000 120650"));
}

TEST_F(Planning, TakesTheKubeletsListLessTheIsolatedCpusOverrideOrNot) {
  machine.kernel_isolated = cpus("6-7");
  kubelet().reserved_cpus = list("0-1,6-7");
  kubelet().kube_reserved.amounts.cpu = amount("500m");
  EXPECT_EQ(plan().pools.reserved, cpus("0-1"));
  EXPECT_EQ(plan().allocatable.cpu_milli, 4000);
  machine.ignore_isolcpus = true;
  EXPECT_EQ(plan().pools.reserved, cpus("0-1"));
  EXPECT_EQ(pods_cpus(), "2-7");
}

TEST_F(Planning, CountsWholeCoresByNodeAndSkipsIsolatedOnes) {
  machine = regular_machine(2, 4, 2, Siblings::kFarApart);
  settings.own.reserved_count = {{3}};
  EXPECT_EQ(plan().pools.reserved, cpus("0-1,8"));
  machine.kernel_isolated = cpus("8");
  EXPECT_EQ(plan().pools.reserved, cpus("1-2,9"));
}

TEST_F(Planning, PinsTheHostToOneCpuOnlyOnRequest) {
  settings.own.reserved_cpus = list("0");
  EXPECT_EQ(plan().cgroups.size(), 1U);
  settings.own.system_reserved.enforce = {{{Kind::kCpus}}};
  EXPECT_THAT(summary(plan()), AllOf(Contains("/system.slice: 0 - - - -"), Contains("/init.scope: 0 - - - -")));
}

TEST_F(Planning, LeavesTheStaticPolicyItsCpus) {
  kubelet().static_policy.value = true;
  EXPECT_THAT(refusal(attempt()), HasSubstr("needs reserved CPUs"));
  kubelet().kube_reserved.amounts.cpu = amount("1500m");
  EXPECT_EQ(plan().pools.reserved, cpus("0-1"));
  EXPECT_EQ(plan().cgroups.size(), 1U);
  EXPECT_EQ(pods_cpus(), "0-7");
  kubelet().cpu_options.value.strict_cpu_reservation = true;
  EXPECT_EQ(pods_cpus(), "2-7");
  settings.own.reserved_cpus = list("1-2");
  EXPECT_THAT(refusal(attempt()), HasSubstr("CPU 2 is outside 0-1"));
}

TEST_F(Planning, KeepsTheKubeletsFiguresAndWarnsOfOurs) {
  use_the_example();
  settings.own.reserved_cpus = list("0-1");
  settings.own.kube_reserved.amounts.memory = amount("1Gi");
  EXPECT_THAT(summary(plan()), Contains("/kube.slice: 0-1 - 4 104857600 738"));
  EXPECT_THAT(warning_ids(plan()), ElementsAre("differs-from-kubelet", "allocatable-exceeds-pools"));
  EXPECT_THAT(plan().warnings.back().message, HasSubstr(R"(reservedSystemCPUs: "0-1")"));
}

TEST_F(Planning, GivesANodeBothACpuListAndReservedCgroups) {
  kubelet().reserved_cpus = list("0-1");
  kubelet().kube_reserved.amounts.memory = amount("1Gi");
  settings.own.kube_reserved = {
      {amount("1"), {}, {}}, {{"/runtime.slice"}}, {{{Kind::kCpus, Kind::kCpuWeight, Kind::kMemory}}}};
  EXPECT_THAT(summary(plan()), Contains("/runtime.slice: 0-1 - 39 1073741824 -"));
  EXPECT_THAT(warning_ids(plan()), ElementsAre());
}

TEST_F(Planning, NamesACgroupOnceThoughTwoRolesShareIt) {
  use_the_example();
  kubelet().kube_reserved.cgroup->value = "/system.slice";
  EXPECT_THAT(summary(plan()), ElementsAre(testing::_, "/system.slice: - - 4 104857600 738"));
}

TEST_F(Planning, OnV1NeverPinsAboveACgroupThatTheKubeletWidens) {
  use_the_example();
  kubelet().kube_reserved.cgroup->value = "/system-kube.slice";
  settings.own.reserved_cpus = list("0-1");
  EXPECT_THAT(summary(plan()), Contains("/system.slice: 0-1 - 4 104857600 1000"));
  platform.version = CgroupVersion::kV1;
  EXPECT_THAT(summary(plan()), Contains("/system.slice: - - 102 104857600 1000"));
  EXPECT_THAT(warning_ids(plan()), Contains("host-partly-pinned"));
}

TEST_F(Planning, LeavesOutWhatItCannotKnow) {
  machine.memory_bytes.reset();
  kubelet().kube_reserved.amounts.memory = amount("1Gi");
  EXPECT_THAT(summary(plan()), ElementsAre("/kubepods.slice: 0-7 - 313 - 120650"));
  EXPECT_EQ(plan().allocatable.memory_bytes, std::nullopt);
  EXPECT_THAT(warning_ids(plan()), ElementsAre("unknown-capacity"));
}

TEST_F(Planning, NeitherPicksAnewNorChangesAWeightOnHotplug) {
  settings.own.reserved_count = {{2}};
  take_offline("1,5");
  EXPECT_THAT(summary(plan()), AllOf(Contains("/kubepods.slice: 2-4,6-7 - 235 16777216000 120650"),
                                     Contains("/system.slice: 0 - - - -")));
  EXPECT_THAT(warning_ids(plan()), Contains("reserved-offline"));
  take_offline("2-7");
  EXPECT_EQ(pods_cpus(), "0");
}

TEST_F(Planning, UnpinsTheHostWhenNoReservedCpuIsOnline) {
  settings.own.reserved_cpus = list("2-3");
  take_offline("2-3");
  EXPECT_THAT(summary(plan()), ElementsAre("/kubepods.slice: 0-1,4-7 - 235 16777216000 120650"));
}

TEST_F(Planning, RefusesReservedCpusThatCannotBe) {
  machine.kernel_isolated = cpus("6-7");
  const std::pair<const char*, const char*> rows[] = {
      {"0,9", "no CPU 9"}, {"5-6", "CPU 6 is isolated"}, {"0-5", "leaves pods no CPU"}};
  for (const auto& [reserved, cause] : rows) {
    settings.own.reserved_cpus = list(reserved);
    EXPECT_THAT(refusal(attempt()), AllOf(HasSubstr("the list"), HasSubstr(cause)));
  }
}

TEST_F(Planning, RefusesReservationsThatDoNotFit) {
  for (const Amounts& amounts :
       {Amounts{amount("8"), {}, {}}, Amounts{{}, amount("15901Mi"), {}}, Amounts{amount("8Ei"), {}, {}}}) {
    kubelet().memory_eviction.value = kDefaultEviction;
    kubelet().system_reserved.amounts = amounts;
    EXPECT_THAT(refusal(attempt()), AllOf(HasSubstr("key of"), HasSubstr("capacity")));
  }
  kubelet().system_reserved.amounts = {{}, amount("15900Mi"), {}};
  EXPECT_EQ(plan().allocatable.memory_bytes, 0);
  settings.own.system_reserved.amounts.pids = amount("127000");
  EXPECT_THAT(refusal(attempt()), AllOf(HasSubstr("key of"), HasSubstr("capacity")));
}

TEST_F(Planning, RefusesACgroupThatNestsWithThePods) {
  kubelet().cgroup_root.value = "/k8s";
  for (const char* name : {"/k8s.slice", "/k8s-kubepods", "/k8s-kubepods-x.slice"}) {
    settings.own.kube_reserved.cgroup = {{name}};
    EXPECT_THAT(refusal(attempt()), HasSubstr("nests")) << name;
  }
  settings.own.kube_reserved.cgroup = {{"/k8s-daemons"}};
  EXPECT_TRUE(attempt());
}

TEST_F(Planning, WhileAChangeIsPendingKeepsTheOldValuesAndPreparesTheNewCgroups) {
  kubelet().kube_reserved.amounts.cpu = amount("1");
  const Plan running = plan();
  use_the_example();
  const Plan in_force = until_kubelet_restarts(running, plan());
  EXPECT_THAT(summary(in_force), ElementsAre("/kubepods.slice: 0-7 - 274 16777216000 120650", "/kube.slice: - - - - -",
                                             "/system.slice: - - - - -"));
  EXPECT_TRUE(in_force.cgroups[1].kubelet_needs);
  EXPECT_TRUE(of_pods(in_force, Kind::kCpuWeight).next == Value(std::uint64_t{305}));

  settings.own.reserved_cpus = list("0-1");
  EXPECT_TRUE(of_pods(hold_kubelet_values(plan(), false), Kind::kMemory).pending);
  EXPECT_FALSE(of_pods(hold_kubelet_values(plan(), false), Kind::kCpus).pending);
  EXPECT_TRUE(of_pods(hold_kubelet_values(plan(), true), Kind::kCpus).pending);
}

}  // namespace
}  // namespace coreward
