#include "policy/placement/picker.h"

#include <fstream>
#include <random>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "support/support.h"

namespace coreward {
namespace {

// Eight cores of two adjacent threads, then twelve of one.
Machine hybrid_machine() {
  Machine machine = regular_machine(1, 28, 1);
  for (Cpu& cpu : machine.cpus) cpu.core = cpu.raw_core_id = cpu.id < 16 ? cpu.id / 2 * 2 : cpu.id;
  return machine;
}

TEST(Picker, TakesWholeCoresFirst) {
  const Machine machine = regular_machine(1, 10, 2, Siblings::kFarApart);
  const PickTopology topology(machine, View::kKubelet);
  EXPECT_EQ(pick_cpus(topology, machine.online, 1), cpus("0"));
  EXPECT_EQ(pick_cpus(topology, machine.online, 3), cpus("0-1,10"));
  EXPECT_EQ(pick_cpus(topology, machine.online - cpus("0"), 1), cpus("10"));
  EXPECT_EQ(pick_cpus(topology, machine.online - cpus("0"), 2), cpus("1,11"));
  EXPECT_EQ(pick_cpus(topology, cpus("0-3"), 5), std::nullopt);
}

TEST(Picker, ReproducesTheKubeletsAveragesOnlyInItsView) {
  const Machine machine = hybrid_machine();
  EXPECT_EQ(pick_cpus(PickTopology(machine, View::kKubelet), machine.online, 1), cpus("16"));
  EXPECT_EQ(pick_cpus(PickTopology(machine, View::kKubelet), machine.online - cpus("0"), 2), cpus("0-1"));
  EXPECT_EQ(pick_cpus(PickTopology(machine, View::kActual), machine.online - cpus("0"), 2), cpus("16-17"));
}

TEST(Picker, AlwaysGivesExactlyThatManyFreeCpus) {
  std::mt19937 random(2);
  const auto up_to = [&random](int most) { return 1 + static_cast<int>(random() % static_cast<unsigned>(most)); };
  for (int round = 0; round < 500; ++round) {
    const Machine machine = round % 9 == 0 ? hybrid_machine() : regular_machine(up_to(5), up_to(6), up_to(4));
    CpuSet free{0};
    for (const int cpu : machine.online) {
      if (up_to(4) > 1) free.insert(cpu);
    }
    const int count = up_to(free.size());
    const CpuOptions options{round % 3 == 0, round % 4 == 0, round % 4 == 1, round % 4 == 2};
    const CpuSet picked = pick_cpus(PickTopology(machine, View::kActual), free, count, options).value();
    ASSERT_EQ(picked.size(), count) << round;
    ASSERT_TRUE(free.includes(picked)) << round;
  }
}

TEST(Picker, SpreadsOverManyNodesInBoundedTime) {
  const Machine machine = regular_machine(64, 4, 1);
  const CpuOptions across_numa{.distribute_across_numa = true};
  EXPECT_EQ(pick_cpus(PickTopology(machine, View::kActual), machine.online, 20, across_numa), cpus("0-19"));
}

TEST(Picker, MatchesTheKubeletsOwnCases) {
  const auto path = shared_path("vectors/upstream-assignment-cases.json");
  if (!path) GTEST_SKIP() << kNoShared;
  const nlohmann::json all = nlohmann::json::parse(std::ifstream(*path));
  ASSERT_FALSE(all["cases"].empty());
  for (const nlohmann::json& example : all["cases"]) {
    std::vector<PickTopology::Row> rows;
    for (const nlohmann::json& row : all["topologies"][example["topology"].get<std::string>()]) {
      rows.push_back({row[0], {row[1], row[4], row[3], row[2]}});
    }
    const CpuOptions options{example.value("group_size", 1) > 1, example["option"] == "distribute-cpus-across-numa",
                             example["option"] == "distribute-cpus-across-cores",
                             example["option"] == "prefer-align-cpus-by-uncorecache"};
    const auto expected =
        example["expected"].is_null() ? std::nullopt : std::optional(cpus(example["expected"].get<std::string>()));
    for (const View view : {View::kKubelet, View::kActual}) {
      EXPECT_EQ(
          pick_cpus(PickTopology(rows, view), cpus(example["available"].get<std::string>()), example["count"], options),
          expected)
          << example["name"];
    }
  }
}

}  // namespace
}  // namespace coreward
