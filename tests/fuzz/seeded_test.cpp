#include <random>

#include <gtest/gtest.h>

#include "fuzz/targets.h"

namespace coreward {
namespace {

std::string mutated(std::string text, std::mt19937& random) {
  for (auto edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const std::size_t at = random() % text.size();
    const std::string piece = text.substr(random() % text.size(), 1 + random() % 8);
    switch (random() % 3) {
      case 0:
        text[at] = static_cast<char>(text[at] ^ (1 << random() % 8));
        break;
      case 1:
        text.erase(at, piece.size());
        break;
      default:
        text.insert(at, piece);
    }
  }
  return text;
}

TEST(Fuzz, EveryTargetSurvivesMutationsOfItsSeeds) {
  constexpr int kRounds = 600;
  std::mt19937 random(5);
  testing::internal::CaptureStderr();
  for (const FuzzTarget& target : fuzz_targets()) {
    int accepted = 0;
    for (const std::string& seed : target.seeds) {
      EXPECT_TRUE(target.run(seed)) << target.name << ": " << seed;
      for (int round = 0; round < kRounds; ++round) accepted += target.run(mutated(seed, random)) ? 1 : 0;
    }
    EXPECT_GT(accepted, 10) << target.name << ": the mutations stop at the first check";
  }
  testing::internal::GetCapturedStderr();
}

}  // namespace
}  // namespace coreward
