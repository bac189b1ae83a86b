#include <bit>
#include <random>

#include <gmock/gmock.h>

#include "policy/placement/ledger.h"
#include "support/support.h"

namespace coreward {
namespace {

// CPUs 0-1 are reserved. Node 0 has 0-3, and node 1 has 4-7.
PlacementRules two_nodes(TopologyPolicy policy = TopologyPolicy::kNone, Alignment alignment = Alignment::kPreferred) {
  return {.topology = PickTopology(regular_machine(2, 2, 2), View::kActual),
          .pools = {cpus("0-1"), cpus("2-7"), {}},
          .allocation = {.options = {}, .policy = policy},
          .alignment = alignment};
}

// The CPUs of a new pod's one container, or why it has none.
std::string run_pod(Ledger& ledger, const std::string& name, std::int64_t milli, const Locality& locality = {}) {
  const Granted<void> started =
      ledger.start({name, "default", name, true, false, milli}, {name, name, milli, locality});
  if (!started) return started.error().message();
  const Ledger::Pod& pod = ledger.pods().at(name);
  return ledger.cpus_of(pod, pod.running.at(name)).str();
}

TEST(Locality, CountsUnderEveryPolicyAndYieldsWhereItIsOnlyPreferred) {
  for (const TopologyPolicy policy : {TopologyPolicy::kNone, TopologyPolicy::kBestEffort, TopologyPolicy::kRestricted,
                                      TopologyPolicy::kSingleNumaNode}) {
    Ledger ledger(two_nodes(policy));
    EXPECT_EQ(run_pod(ledger, "a", 2000, {.devices = {1}}), "4-5");
    EXPECT_EQ(run_pod(ledger, "b", 1000, {.memory = {1}}), "6");
    EXPECT_EQ(run_pod(ledger, "c", 2000, {.devices = {1}}), "2-3");
  }
}

TEST(Locality, RequiredRefusesWithTheFiguresAndSparesWhatHasNoTies) {
  Ledger ledger(two_nodes(TopologyPolicy::kNone, Alignment::kRequired));
  EXPECT_EQ(
      run_pod(ledger, "a", 3000, {.devices = {0}}),
      "pods.align is \"required\", and it needs 3 exclusive CPUs on NUMA node 0, beside its devices, where 2 are "
      "free; free CPUs on node 0: 2 (2-3), node 1: 4 (4-7); free 1 more CPU on NUMA node 0, or ask for at most 2");
  EXPECT_THAT(run_pod(ledger, "a", 1000, {.memory = {0}, .devices = {1}}),
              testing::HasSubstr("its memory is on node 0"));
  EXPECT_THAT(run_pod(ledger, "a", 1000, {.is_known = false}), testing::HasSubstr("its devices are unknown"));
  EXPECT_EQ(run_pod(ledger, "shared", 500, {.is_known = false}), "2-7");
  EXPECT_EQ(run_pod(ledger, "a", 2000, {.memory = {0, 1}, .devices = {1}}), "4-5");
  EXPECT_FALSE(ledger.resize("a", "a", 5000));
  EXPECT_TRUE(ledger.resize("a", "a", 1000));
  EXPECT_EQ(run_pod(ledger, "untied", 5000), "2-3,5-7");
}

TEST(Locality, AReplacementComesFromTheDevicesNode) {
  Ledger ledger(two_nodes());
  ledger.adopt({"a", "default", "a", true, false, 2000}, {"a", "a", 2000, {.devices = {1}}}, {});
  ledger.fill_shortfalls();
  EXPECT_EQ(ledger.pods().at("a").held, cpus("4-5"));
}

TEST(ExclusiveIsolated, GoesFirstAfterLocalityAndNeverToASharedContainer) {
  PlacementRules rules = two_nodes();
  rules.pools = {cpus("0-1"), cpus("2-3"), cpus("4-7")};
  rules.exclusive_isolated = rules.pools.isolated;
  Ledger ledger(rules);
  EXPECT_EQ(run_pod(ledger, "web", 100), "2-3");
  EXPECT_EQ(run_pod(ledger, "a", 2000), "4-5");
  EXPECT_EQ(run_pod(ledger, "near", 1000, {.devices = {0}}), "2");
  EXPECT_EQ(run_pod(ledger, "rest", 3000), "3,6-7");
  ledger.remove_pod("a");
  EXPECT_EQ(ledger.shared(), cpus("0-1"));
  ledger.remove_pod("rest");
  EXPECT_EQ(ledger.shared(), cpus("3"));
  EXPECT_EQ(run_pod(ledger, "again", 4000), "4-7");
}

TEST(ExclusiveIsolated, DoesNotSplitACoreUnderFullPcpusOnly) {
  PlacementRules rules = two_nodes();
  rules.pools = {cpus("0-1"), cpus("2,4,6"), cpus("3,5,7")};
  rules.exclusive_isolated = rules.pools.isolated;
  rules.allocation.options.full_pcpus_only = true;
  Ledger ledger(rules);
  EXPECT_EQ(run_pod(ledger, "a", 2000), "2-3");
}

TEST(Withheld, CpusGoLastAndAreLeftAtARestart) {
  Ledger ledger(two_nodes());
  EXPECT_EQ(run_pod(ledger, "a", 2000), "2-3");
  PlacementRules rules = two_nodes();
  rules.withheld = cpus("2-5");
  ledger.set_rules(rules);
  EXPECT_EQ(ledger.pods().at("a").held, cpus("2-3"));
  ledger.stop("a", "a");
  EXPECT_EQ(run_pod(ledger, "a", 2000), "6-7");
  EXPECT_EQ(run_pod(ledger, "b", 4000), "2-5");
}

// The kubelet's way: a hint for every set of nodes. Here a node has 4 CPUs, and a socket has 2 nodes.
std::optional<CpuSet> aligned_by_every_hint(const CpuSet& available, int count, bool takes_any) {
  const int narrowest = (count + 3) / 4;
  std::optional<std::tuple<bool, int, unsigned>> best;
  const auto cpus_of = [](unsigned mask, int per_bit) {
    CpuSet cpus;
    for (int cpu = 0; cpu < 24; ++cpu) {
      if ((mask >> (cpu / per_bit) & 1) != 0) cpus.insert(cpu);
    }
    return cpus;
  };
  const auto sockets_of = [](unsigned nodes) {
    return ((nodes & 3) != 0 ? 1U : 0U) | ((nodes & 12) != 0 ? 2U : 0U) | ((nodes & 48) != 0 ? 4U : 0U);
  };
  for (unsigned nodes = 1; nodes < 64; ++nodes) {
    if ((available & cpus_of(nodes, 4)).size() < count) continue;
    const bool is_preferred =
        std::popcount(nodes) == narrowest || std::popcount(sockets_of(nodes)) == (narrowest + 1) / 2;
    const std::tuple rank(!is_preferred, std::popcount(nodes), nodes);
    if (is_preferred || takes_any) best = std::min(best.value_or(rank), rank);
  }
  return best ? std::optional(cpus_of(sockets_of(std::get<2>(*best)), 8)) : std::nullopt;
}

TEST(AlignBySocket, ChoosesAsTheKubeletsHintsDo) {
  std::vector<PickTopology::Row> rows;
  rows.reserve(24);
  for (int cpu = 0; cpu < 24; ++cpu) rows.push_back({cpu, {cpu, cpu / 4, cpu / 4, cpu / 8}});
  const PickTopology topology(rows, View::kActual);
  std::mt19937 random(16);
  for (int round = 0; round < 500; ++round) {
    CpuSet available{static_cast<int>(random() % 24)};
    for (int cpu = 0; cpu < 24; ++cpu) {
      if (random() % 2 == 0) available.insert(cpu);
    }
    const int count = 1 + static_cast<int>(random() % static_cast<unsigned>(available.size()));
    for (const TopologyPolicy policy : {TopologyPolicy::kBestEffort, TopologyPolicy::kRestricted}) {
      const Granted<CpuSet> chosen =
          choose_nodes(topology, policy, {.available = available, .count = count, .by_socket = true});
      ASSERT_EQ(chosen ? std::optional(*chosen) : std::nullopt,
                aligned_by_every_hint(available, count, policy == TopologyPolicy::kBestEffort))
          << count << " of " << available.str();
    }
  }
}

}  // namespace
}  // namespace coreward
