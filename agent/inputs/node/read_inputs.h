#pragma once

#include <optional>
#include <set>
#include <string>

#include "agent/inputs/node/node.h"
#include "policy/node/driver_choice.h"
#include "policy/node/make_plan.h"

namespace coreward {

// What the NRI plugin in this process knows, which is newer than our files.
struct PluginState {
  std::optional<Placement> placement{};
  std::optional<Tuning> tuning{};
};

// Reads what `make_plan` needs for some parts of a node. What it read for the host serves until that part is asked for
// again, so a pass after an NRI event reads little.
class InputReader {
 public:
  // `plugin` is null outside the service.
  const Inputs& read(const Node& node, const Parts& parts, const PluginState* plugin);
  const Inputs& inputs() const& { return inputs_; }
  Inputs inputs() && { return std::move(inputs_); }
  // Frees what can be large, and is read anew for each pass.
  void release() { inputs_.quiet.reset(); }

  std::set<int> bound_threads;  // see `read_movable_kernel_threads`

 private:
  void read_undo_log(const Root& root);
  void read_host(const Node& node);

  Inputs inputs_;
  bool has_host_ = false;
  std::optional<std::string> undo_text_;  // from which `inputs_.undo` was parsed
};

Inputs read_inputs(const Node& node, const Parts& parts);

// Reads and plans. The pools and the host's values are always planned, and `parts` are those that the caller will
// compare or enforce.
Result<Decision> decide(const Node& node, const Parts& parts = {}, std::optional<CgroupVersion> version = std::nullopt);

PodsLocation locate_pods(const Node& node);

}  // namespace coreward
