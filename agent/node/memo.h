#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/config/kubelet_process.h"
#include "policy/baseline.h"
#include "policy/settings.h"

namespace coreward {

inline constexpr const char* kMemoFile = "/run/coreward/baseline.json";

// What one apply leaves for the next, about the inputs of its plan.
struct Memo {
  Baseline baseline;
  std::optional<KubeletRun> kubelet;
  // What that run started with, and from which files, if we saw them in time.
  std::optional<KubeletSettings> started_with;
  std::vector<std::string> kubelet_files;
  // No file describes this node's kubelet, so what its process told stands while it restarts.
  bool is_from_process = false;
  std::optional<KubeletSettings> last_seen{};

  bool operator==(const Memo&) const = default;
};

std::string format_memo(const Memo& memo);
Result<Memo> parse_memo(std::string_view text);
// Nothing before the first apply.
Result<std::optional<Memo>> load_memo(const Root& root);

}  // namespace coreward
