// With pod-level resources, the kubelet passes the pod's whole request for each container that sets none.
#include <algorithm>
#include <array>

#include "placing.h"

namespace coreward {
namespace {

using Counts = std::map<std::string, int>;

class PodLevel : public Placing {
 protected:
  // Of the running containers that have exclusive CPUs.
  static Counts counts_in(const Placer& one) {
    const Placement state = one.state();
    Counts counts;
    for (const auto& [id, container] : state.pods.at("router").running) {
      if (!container.exclusive.empty()) counts[container.facts.name] = container.exclusive.size();
    }
    return counts;
  }
  void resize(const std::string& name, std::int64_t milli) {
    ASSERT_TRUE(placer.update("router-" + name, container_in(router, name, milli)));
  }

  const Sandbox router = [] {
    Sandbox pod = sandbox_named("router", 4000);
    pod.quota_milli = 4000;
    return pod;
  }();
};

TEST_F(PodLevel, OwnRequestsGetTheirCpusInEveryOrderAndTheRestShare) {
  std::array<std::pair<std::string, std::int64_t>, 5> containers{
      {{"a", 2000}, {"b", 1000}, {"inherits", 4000}, {"inherits-too", 4000}, {"small", 500}}};
  const Counts expected{{"a", 2}, {"b", 1}};
  do {
    placer.stop_sandbox(router.id);
    for (const auto& [name, milli] : containers) {
      run(router, name, milli);
      ASSERT_LE(placer.state().exclusive().size(), 4);
    }
    ASSERT_EQ(counts_in(placer), expected);
    for (const auto& [name, milli] : containers) placer.forget("router-" + name);
    for (const auto& [name, milli] : containers) run(router, name, milli);
    ASSERT_EQ(counts_in(placer), expected);
    ASSERT_EQ(placer.state().exclusive().size(), 3);
  } while (std::ranges::next_permutation(containers).found);
}

TEST_F(PodLevel, TheReplyThatCreatesAContainerTakesTheCpusFromAnEarlierInheritor) {
  EXPECT_EQ(run(router, "logger", 4000).cpus, "2-5");
  EXPECT_EQ(run(router, "forwarder", 2000).cpus, "2-3");
  EXPECT_THAT(others, testing::ElementsAre(Assignment{"router-logger", "4-7"}));
}

TEST_F(PodLevel, AnInheritorLeavesItsPartitionSoThatTheNextTrySucceeds) {
  const RuntimeContainer logger = run(router, "logger", 4000);
  cgroups.partitions[logger.cgroups_path] = cpus("2-5");
  ASSERT_FALSE(placer.create(router, container_in(router, "forwarder", 3000)));
  EXPECT_THAT(placer.state().exclusive_cgroups(), testing::IsEmpty());
  cgroups.partitions.clear();
  EXPECT_EQ(cpus(run(router, "forwarder", 3000).cpus).size(), 3);
}

TEST_F(PodLevel, AnEphemeralContainerLeavesTheCpusToTheOneThatRestarts) {
  placer.forget(run(router, "app", 4000).id);
  run(router, "debugger", 4000);
  EXPECT_EQ(run(router, "app", 4000).cpus, "2-5");
  EXPECT_EQ(counts_in(placer), (Counts{{"app", 4}}));
}

TEST_F(PodLevel, AResizeOfThePodReachesEachInheritorAndIsCountedOnce) {
  for (const char* name : {"app", "logger"}) run(router, name, 4000);
  for (const int count : {4, 5, 2}) {
    for (const char* name : {"logger", "app"}) resize(name, count * 1000L);
    run(router, "debugger-" + std::to_string(count), count * 1000L);
    EXPECT_EQ(counts_in(placer), (Counts{{"app", count}}));
    EXPECT_EQ(placer.state().exclusive().size(), count);
  }
}

TEST_F(PodLevel, AResizeThatOnlyThePodHearsOfCountsToo) {
  run(router, "forwarder", 2000);
  placer.resize_sandbox(router.id, 3000, 0);
  run(router, "debugger", 3000);
  EXPECT_EQ(counts_in(placer), (Counts{{"forwarder", 2}}));
  EXPECT_EQ(undo_log_of(placer.state()).find({Kind::kCpuQuota, router.cgroup_parent})->earlier,
            Value(std::uint64_t{3000}));
}

TEST_F(PodLevel, ItHoldsAfterOurRestartWithOrWithoutTheState) {
  const RuntimeContainer forwarder = run(router, "forwarder", 2000);
  // The shared pool happens to have the size of its request.
  const RuntimeContainer logger = run(router, "logger", 4000);
  for (const Placement& state : {must(parse_placement(format_placement(placer.state()))), Placement()}) {
    for (const auto& listed : {std::vector{forwarder, logger}, std::vector{logger, forwarder}}) {
      Placer restarted(placer_settings(machine), cgroups.probe(), state);
      EXPECT_THAT(restarted.synchronize({router}, listed), testing::IsEmpty());
      EXPECT_EQ(restarted.state().exclusive(), cpus("2-3"));
    }
  }
}

TEST_F(PodLevel, AnInitContainerThatWasGivenUpBeforeItsStartTakesNothingFromTheApp) {
  const RuntimeContainer app = run(router, "app", 4000);
  EXPECT_THAT(placer.synchronize({router}, {container_in(router, "init", 1000), app}), testing::IsEmpty());
  EXPECT_EQ(counts_in(placer), (Counts{{"app", 4}}));
}

TEST_F(PodLevel, AContainerThatHasGrownToItsPodsFirstSizeIsNoInheritor) {
  std::vector listed{run(router, "a", 2000), run(router, "b", 2000)};
  resize("a", 4000);
  placer.forget("router-b");
  run(router, "b", 2000);
  const Counts expected{{"a", 4}, {"b", 2}};
  EXPECT_EQ(counts_in(placer), expected);

  listed[0].request_milli = 4000;
  listed[0].cpus = "2-3,6-7";
  for (const bool was_placed : {true, false}) {
    if (!was_placed) {
      listed[0].quota_milli = 4000;
      cgroups.quotas[router.cgroup_parent] = 6000;
    }
    Placer restarted(placer_settings(machine), cgroups.probe(), {});
    restarted.synchronize({router}, listed);
    EXPECT_EQ(counts_in(restarted), expected) << was_placed;
  }
}

}  // namespace
}  // namespace coreward
