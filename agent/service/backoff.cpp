#include "agent/service/backoff.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

namespace coreward {

void Backoff::learn(const Changes& changes, Time now) {
  std::set<Resource> troubled;
  for (const Change& change : changes) {
    const Resource& key = change.resource;
    troubled.insert(key);
    if (change.outcome != Outcome::kChanged && change.outcome != Outcome::kFailed) continue;
    Trouble& trouble = troubles_[key];
    // A writer that is quicker than our reading back is still a writer.
    const bool failed = change.outcome == Outcome::kFailed && !change.was_overwritten;
    const bool again = failed == trouble.failing &&
                       (failed || (change.from == trouble.change.from && now <= trouble.resume() + kSoon));
    if (!again) trouble = {change, 0, failed, now, {}, ""};
    trouble.last_write = now;
    if (failed) {
      trouble.wait = std::clamp(2 * trouble.wait, kFirstRetry, kLongestWait);
      trouble.why = change.note;
    } else if (++trouble.rounds >= kRoundsOfAFight) {
      trouble.wait = std::clamp(2 * trouble.wait, kFirstTruce, kLongestWait);
      trouble.why =
          fmt::format("another writer keeps changing it back, so it is left for {} s; find and stop that writer",
                      trouble.wait.count());
    }
  }
  std::erase_if(troubles_, [&](const auto& entry) {
    return !troubled.contains(entry.first) && (entry.second.failing || now > entry.second.resume() + kSoon);
  });
}

Postponed Backoff::postponed(Time now) const {
  Postponed postponed;
  for (const auto& [key, trouble] : troubles_) {
    if (now < trouble.resume()) postponed[key] = trouble.why;
  }
  return postponed;
}

Changes Backoff::contested() const {
  Changes contested;
  for (const auto& [key, trouble] : troubles_) {
    if (trouble.is_fight()) contested.push_back(trouble.change);
  }
  return contested;
}

std::optional<Backoff::Time> Backoff::next_look(Time now) const {
  std::optional<Time> next;
  for (const auto& [key, trouble] : troubles_) {
    if (!trouble.failing && !trouble.is_fight()) continue;
    // The second look is the one that finds the fight over.
    const Time look = now < trouble.resume() ? trouble.resume() : trouble.resume() + 2 * kSoon;
    if (look > now) next = std::min(look, next.value_or(look));
  }
  return next;
}

}  // namespace coreward
