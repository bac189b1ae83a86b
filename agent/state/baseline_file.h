#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/kubelet/kubelet_process.h"
#include "policy/plan/baseline.h"
#include "policy/settings.h"

namespace coreward {

inline constexpr const char* kBaselineFile = "/run/coreward/baseline.json";

// What one apply leaves for the next, about the inputs of its plan.
struct KubeletBaseline {
  Baseline capacity;
  std::optional<KubeletRun> kubelet;
  // What that run started with, and from which files, if we saw them in time.
  std::optional<KubeletSettings> started_with;
  std::vector<std::string> kubelet_files;
  // No file describes this node's kubelet, so what its process told stands while it restarts.
  bool is_from_process = false;
  std::optional<KubeletSettings> last_seen{};

  bool operator==(const KubeletBaseline&) const = default;
};

std::string format_baseline(const KubeletBaseline& memo);
Result<KubeletBaseline> parse_baseline(std::string_view text);
// Nothing before the first apply.
Result<std::optional<KubeletBaseline>> load_baseline(const Root& root);

}  // namespace coreward
