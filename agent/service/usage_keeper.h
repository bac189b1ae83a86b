#pragma once

#include <optional>

#include "agent/inputs/node/read_usage.h"
#include "agent/service/events.h"
#include "cgroupfs/kernel.h"

namespace coreward {

// Samples what the host and the pods use, and keeps the peaks in their file.
class UsageKeeper {
 public:
  // Call it at each pass for the host. It samples about once a minute, so a busy node costs no more than an idle one.
  void sample(Kernel& kernel, const Node& node, const Decision& decision, Instant now);

  // All unknown if the last sample failed.
  const NodeUsage& usage() const { return usage_; }
  // Whether the file has the peaks.
  const Result<void>& is_saved() const { return is_saved_; }

 private:
  std::optional<Instant> sampled_at_;
  NodeUsage usage_;
  Peaks peaks_;
  std::optional<Peaks> in_file_;  // nothing until the file has been read
  Result<void> is_saved_;
};

}  // namespace coreward
