#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "agent/inputs/node/read_inputs.h"

namespace coreward {

// What a service works from. Unlike a command, it cannot stop at a broken file.
struct UsableNode {
  std::optional<Node> node;            // absent until there is something to go by
  std::optional<Error> fault;          // why the files as they are now are not in use
  std::set<std::string> watched;       // a change to any of these is a reason to read again
  std::optional<Decision> decision{};  // for `node`, where choosing it took one
};

// Reads the machine and the files again. They can be used if `plan` succeeds. If it does not, `last` stays in force as
// far as that is safe.
using PlanFor = std::function<Result<Decision>(const Node&)>;
UsableNode read_usable_node(const Root& root, const ConfigOverrides& overrides, const UsableNode& last,
                            const PlanFor& plan);

}  // namespace coreward
