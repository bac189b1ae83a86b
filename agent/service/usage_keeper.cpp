#include "agent/service/usage_keeper.h"

#include <chrono>

#include "agent/state/peaks_file.h"
#include "cgroupfs/state_file.h"

namespace coreward {

void UsageKeeper::sample(Kernel& kernel, const Node& node, const Decision& decision, Instant now) {
  // A little under the minute between two passes of an idle service, so that none of those is missed.
  constexpr std::chrono::seconds kShortestInterval(50);
  const auto elapsed = std::chrono::duration_cast<std::chrono::microseconds>(now - sampled_at_.value_or(now));
  if (sampled_at_ && elapsed < kShortestInterval) return;
  sampled_at_ = now;
  usage_ = read_usage(node, decision, usage_, elapsed).value_or(NodeUsage());
  if (usage_.cgroups.empty()) return;

  if (!in_file_) {
    const Result<std::optional<Peaks>> loaded = load_peaks(node.root);
    // A file that cannot be read now may hold higher peaks than ours, so only a damaged one is given up.
    if (!loaded && !is_damage(loaded.error())) {
      is_saved_ = Failure(loaded.error());
      return;
    }
    in_file_ = peaks_ = loaded.value_or(std::nullopt).value_or(Peaks());
  }
  peaks_ = raise_peaks(usage_, peaks_);
  is_saved_ = {};
  if (!has_clearly_risen(peaks_, *in_file_)) return;
  is_saved_ = save_state(kernel, kPeaksFile, format_peaks(peaks_));
  if (is_saved_) in_file_ = peaks_;
}

}  // namespace coreward
