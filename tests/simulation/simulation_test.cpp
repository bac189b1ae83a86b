// Seeded histories of a node under the whole service: the real loop, rules, ledger, enforcer and stored state, on the
// fake kernel. COREWARD_SEED plays one history alone.
#include <cstdlib>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "simulation/history.h"

namespace coreward {
namespace {

TEST(Simulation, TheServiceKeepsItsPromisesAndRevertRestoresTheStart) {
  Tally tally;
  if (const char* seed = std::getenv("COREWARD_SEED"))
    return History(parse_integer<unsigned>(seed).value(), tally).run();
  for (unsigned seed = 0; seed < SIMULATED_HISTORIES; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    History(seed, tally).run();
    ASSERT_FALSE(HasFailure());
  }
  for (const std::string& name : names_to_reach()) {
    fmt::print("{:8} {}\n", tally[name], name);
    EXPECT_GT(tally[name], 0) << name << " was never reached";
  }
}

TEST(Simulation, TheSameWithAKillBetweenAnyTwoWrites) {
  // The sanitizers leave time only for every eighth write of one history.
  constexpr unsigned kHistories = 1 + SIMULATED_HISTORIES / 500;
  constexpr int kStride = SIMULATED_HISTORIES < 500 ? 8 : 1;
  Tally tally;
  for (unsigned seed = 0; seed < kHistories; ++seed) {
    History undisturbed(seed, tally, -1);
    undisturbed.run();
    for (int write = 0; write < undisturbed.writes(); write += kStride) {
      SCOPED_TRACE(fmt::format("seed {}, killed at write {}", seed, write));
      History(seed, tally, write).run();
      ASSERT_FALSE(HasFailure());
    }
  }
  EXPECT_GT(tally["we are killed"], 0);
}

}  // namespace
}  // namespace coreward
