#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cgroupfs/enforcer.h"

namespace coreward {

// Decides when to leave a file alone for a while: because writing it fails, or because somebody keeps changing it
// back. Either would otherwise have the service spin, since every write is an event.
class Backoff {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // A fight is this many returns to one value, each this soon after our repair.
  static constexpr int kRoundsOfAFight = 10;
  static constexpr std::chrono::seconds kSoon{3};
  static constexpr std::chrono::seconds kFirstTruce{5};
  static constexpr std::chrono::seconds kFirstRetry{1};
  static constexpr std::chrono::seconds kLongestWait{300};

  // Takes what a pass did.
  void learn(const Changes& changes, Time now);
  // For when the plan, the machine or the kubelet has changed, and earlier trouble says nothing.
  void forget() { troubles_.clear(); }

  // What not to write now, and why.
  Postponed postponed(Time now) const;
  // The last repair of each resource that is being fought over.
  Changes contested() const;
  // When a pass is next worth making for the sake of these.
  std::optional<Time> next_look(Time now) const;

 private:
  struct Trouble {
    Change change;  // its `from` is the other writer's value
    int rounds = 0;
    bool failing = false;
    Time last_write;
    std::chrono::seconds wait{0};
    std::string why;

    bool is_fight() const { return rounds >= kRoundsOfAFight; }
    Time resume() const { return last_write + wait; }
  };

  std::map<Resource, Trouble> troubles_;
};

}  // namespace coreward
