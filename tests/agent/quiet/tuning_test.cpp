// What pods get by annotation. The tests of CrioFaults are the known faults of CRI-O's hooks, which add and subtract on
// events.
#include "quiet_node.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Tuned : testing::Test, QuietNode {
  Tuned() {
    settings.tuning_namespaces = {{"ran-*"}, "toml"};
    kernel.add_interrupt(24, "eth0");
    for (const int cpu : kernel.online()) {
      const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", cpu);
      kernel.put_file(folder + "/power/pm_qos_resume_latency_us", "0");
      kernel.put_file(folder + "/cpufreq/scaling_governor", "powersave");
      kernel.put_file(folder + "/cpufreq/scaling_available_governors", "performance powersave");
      kernel.put_file(folder + "/cpufreq/related_cpus", cpu < 6 ? std::to_string(cpu) : "6 7");
    }
  }

  // Returns its process.
  int start(const std::string& pod, const std::string& id, const char* list, const TuningRequest& request = kAll,
            const char* namespace_name = "ran-du") {
    const int task = start_container(pod, id, list);
    tuning.containers.back().namespace_name = namespace_name;
    tuning.containers.back().request = request;
    return task;
  }
  std::vector<std::string> power_of(int cpu) const {
    return {value(Kind::kResumeLatency, std::to_string(cpu)), value(Kind::kGovernor, std::to_string(cpu))};
  }

  static inline const TuningRequest kAll{
      .load_balancing = "disable", .c_states = "max_latency:10", .governor = "performance"};
};
using CrioFaults = Tuned;

TEST_F(Tuned, APodGetsAllThreeAndLosesThemWithItsCpus) {
  start("a", "1", "4-5");
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_THAT(power_of(5), ElementsAre("10", "performance"));
  EXPECT_THAT(power_of(3), ElementsAre("0", "powersave"));
  EXPECT_EQ(value(Kind::kPartition, "/pods/a/1"), "isolated");
  for (const char* cgroup : {"/pods", "/pods/a", "/pods/a/1"}) EXPECT_EQ(value(Kind::kExclusiveCpus, cgroup), "4-5");
  remove("a");
  apply();
  EXPECT_THAT(power_of(5), ElementsAre("0", "powersave"));
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "");
  EXPECT_FALSE(has_record());
}

TEST_F(Tuned, TheCpusOfCriosPartitionsStayInTheCgroupsThatWeShareWithIt) {
  const auto crio_writes = [&](const char* list) {
    must(kernel.write_attribute("/sys/fs/cgroup/pods/cpuset.cpus.exclusive", list));
  };
  start("a", "1", "2");
  apply();
  crio_writes("2,6");
  start("b", "1", "3");
  apply();
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "2-3,6");
  crio_writes("2-3,7");
  remove("a");
  apply();
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "3,7");
  crio_writes("3,5,7");
  remove("b");
  apply();
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "5,7");
}

TEST_F(Tuned, APodElsewhereGetsNothingAndNoWarning) {
  start("a", "1", "4-5", kAll, "default");
  apply();
  EXPECT_THAT(power_of(5), ElementsAre("0", "powersave"));
  EXPECT_EQ(value(Kind::kPartition, "/pods/a/1"), "member");
  EXPECT_THAT(warning_ids(), IsEmpty());
}

TEST_F(Tuned, WhatCannotBeHadIsRefusedWithAWarning) {
  for (const TuningRequest& request : std::vector<TuningRequest>{{.load_balancing = "off"},
                                                                 {.c_states = "max_latency:0"},
                                                                 {.c_states = "max_latency:-1"},
                                                                 {.governor = "ondemand"},
                                                                 {.governor = "performance\npowersave"},
                                                                 {.governor = "performance"}}) {
    // CPU 6 shares its governor with CPU 7.
    start("a", "1", request.governor == "performance" ? "6" : "4", request);
    apply();
    EXPECT_THAT(warning_ids(), ElementsAre("tuning-refused"));
    for (const int cpu : {4, 6}) EXPECT_THAT(power_of(cpu), ElementsAre("0", "powersave"));
  }
}

TEST(TuningRequest, AnAnnotationForOneContainerOutranksThePods) {
  const Labels annotations{{"cpu-c-states.crio.io", "disable"},
                           {"cpu-c-states.crio.io/log", " enable "},
                           {"cpu-load-balancing.crio.io/app", "true"}};
  EXPECT_EQ(TuningRequest::of(annotations, "app"), (TuningRequest{.load_balancing = "true", .c_states = "disable"}));
  EXPECT_EQ(TuningRequest::of(annotations, "log"), TuningRequest{.c_states = "enable"});
}

TEST_F(CrioFaults, TwoStartsAtOnceKeepEachOthersChange) {
  start("a", "1", "2-3");
  start("b", "1", "4-5");
  apply();
  EXPECT_EQ(value(Kind::kDefaultAffinity), "0-1,6-7");
  EXPECT_EQ(value(Kind::kExclusiveCpus, "/pods"), "2-5");
}

TEST_F(CrioFaults, APredecessorThatStopsLateTakesNothingFromItsReplacement) {
  const int old = start("a", "1", "4-5");
  apply();
  start("a", "2", "4-5");
  std::vector<std::string> order;
  for (const Change& item : apply())
    order.push_back(fmt::format("{} {}", file_name_of(item.resource.subject), item.to));
  EXPECT_THAT(order, ElementsAre("1 member", "1 ", "2 4-5", "2 isolated"));
  kernel.end_task(old);
  EXPECT_THAT(apply(), IsEmpty());
  EXPECT_EQ(irq(24), "0-3,6-7");
}

TEST_F(CrioFaults, ASecondUndoTakesNothingFromTheNextPod) {
  start("a", "1", "4-5");
  apply();
  remove("a");
  apply();
  start("b", "1", "4-5");
  apply();
  remove("a");
  EXPECT_THAT(apply(), IsEmpty());
  EXPECT_THAT(power_of(4), ElementsAre("10", "performance"));
}

TEST_F(CrioFaults, ARestartDoesNotTakeTunedValuesForTheOriginals) {
  start("a", "1", "4-5");
  apply();
  start("a", "2", "4-5", {.c_states = "disable", .governor = "performance"});
  apply();
  EXPECT_THAT(power_of(4), ElementsAre("n/a", "performance"));
  revert();
  EXPECT_THAT(power_of(4), ElementsAre("0", "powersave"));
}

TEST_F(CrioFaults, APodThatLeavesWhileTheServiceIsDownIsUndoneFromTheRecord) {
  start("a", "1", "4-5");
  apply();
  remove("a");
  ASSERT_THAT(power_of(4), ElementsAre("10", "performance"));
  apply();
  EXPECT_THAT(power_of(4), ElementsAre("0", "powersave"));
  EXPECT_EQ(irq(24), "0-7");
}

TEST_F(CrioFaults, ManyPodsAtOnceAreOneMessageToIrqbalance) {
  irqbalance = {.pid = kernel.spawn(), .start_ticks = 1};
  for (const char* cpu : {"2", "3", "4", "5", "6", "7"}) start(cpu, "1", cpu);
  apply();
  EXPECT_THAT(kernel.told_irqbalance, ElementsAre("settings cpus 2-7"));
}

TEST_F(CrioFaults, AContainerThatExitsByItselfLosesItsTuningThoughNoEventTells) {
  const int init = start("a", "1", "4-5");
  apply();
  kernel.end_task(init);
  apply();
  EXPECT_EQ(value(Kind::kPartition, "/pods/a/1"), "member");
  EXPECT_THAT(power_of(4), ElementsAre("0", "powersave"));
}

// The static policy lists the same CPUs for an init container and for the container after it.
TEST_F(CrioFaults, AnInitContainersPartitionPassesToTheNextContainer) {
  const int task = start("a", "1", "4-5");
  apply();
  TunedContainer init = tuning.containers.front();
  init.name = "init";
  start("a", "2", "4-5");
  owners->containers[{"a", "init"}] = cpus("4-5");
  tuning.containers.insert(tuning.containers.begin(), init);
  const auto partitions = [&] {
    return std::vector{value(Kind::kPartition, "/pods/a/1"), value(Kind::kPartition, "/pods/a/2")};
  };
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_THAT(partitions(), ElementsAre("isolated", "member"));
  kernel.end_task(task);
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_THAT(partitions(), ElementsAre("member", "isolated"));
}

}  // namespace
}  // namespace coreward
