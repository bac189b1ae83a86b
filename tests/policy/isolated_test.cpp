#include "policy/placement/isolated.h"

#include <gmock/gmock.h>

#include "policy/placement/ledger.h"
#include "support/support.h"

namespace coreward {
namespace {

std::string pick(const Machine& machine, const char* available, int count, const char* required = "") {
  const auto picked = pick_isolated(PickTopology(machine, View::kActual), cpus(available), cpus(required), count);
  return picked ? picked->str() : "nothing";
}

TEST(Isolated, KeepsSiblingsTogether) {
  const Machine machine = regular_machine(1, 8, 2, Siblings::kFarApart);
  EXPECT_EQ(pick(machine, "2-4,10-11", 1), "4");
  EXPECT_EQ(pick(machine, "2-4,10-11", 2), "2,10");
  EXPECT_EQ(pick(machine, "2-4,10-11", 3), "2,4,10");
  EXPECT_EQ(pick(machine, "2-4,10-11", 4), "2-3,10-11");
  EXPECT_EQ(pick(machine, "2-4,10-11", 2, "11"), "3,11");
  EXPECT_EQ(pick(machine, "2-4,10-11", 6), "nothing");
  EXPECT_EQ(pick(machine, "2,99", 2), "nothing");
}

TEST(Isolated, StaysOnOneNodeAndPrefersTheOneWithWholeCores) {
  const Machine machine = regular_machine(2, 4, 2);
  EXPECT_EQ(pick(machine, "6-7,12-15", 4), "12-15");
  EXPECT_EQ(pick(machine, "6-7,12-15", 2), "6-7");
  EXPECT_EQ(pick(machine, "5,7,12-15", 2), "12-13");
  EXPECT_EQ(pick(machine, "4-7,12-15", 4, "15"), "12-15");
  EXPECT_EQ(pick(machine, "6-7,12-15", 6), "6-7,12-15");
}

TEST(Isolated, AnOfflineCpuIsAnUnhealthyDevice) {
  Machine machine = regular_machine(2, 2, 2);
  machine.present = machine.online;
  machine.kernel_isolated = cpus("3-4,7");
  machine.online.erase(7);
  machine.cpus.pop_back();
  EXPECT_TRUE(isolated_devices(machine) == (std::vector<IsolatedDevice>{{3, true, 0}, {4, true, 1}, {7, false, {}}}));
  machine.ignore_isolcpus = true;
  EXPECT_TRUE(isolated_devices(machine).empty());
}

TEST(Isolated, AGrantReplacesExclusiveCpusAndHoldsOnlyWhileOffered) {
  PlacementRules rules{
      PickTopology(regular_machine(1, 4, 2), View::kActual), {cpus("0-1"), cpus("2-5"), cpus("6-7")}, {}};
  rules.offered = cpus("6-7");
  Ledger ledger(rules);
  ASSERT_TRUE(ledger.start({"p", "default", "p", true, false, 2000}, {"c", "c", 2000, {}, cpus("6-7")}));
  const auto now = [&] {
    const Ledger::Pod& pod = ledger.pods().at("p");
    const Ledger::Container& container = pod.running.at("c");
    return ledger.cpus_of(pod, container).str() + " " + shortfall_of(pod, container).value_or(Diagnostic()).id;
  };
  EXPECT_EQ(now(), "6-7 ");
  ASSERT_TRUE(ledger.resize("p", "c", 3000));
  EXPECT_EQ(now(), "6-7 ");
  EXPECT_EQ(ledger.free(), cpus("2-5"));
  for (const auto& [offered, expected] :
       {std::pair("6", "6 isolated-unused"), {"", "2-5 isolated-unused"}, {"6-7", "6-7 "}}) {
    rules.offered = cpus(offered);
    ledger.set_rules(rules);
    EXPECT_EQ(now(), expected);
  }
  ledger.set_infrastructure("p", true);
  EXPECT_EQ(now(), "0-1 isolated-unused");
}

}  // namespace
}  // namespace coreward
