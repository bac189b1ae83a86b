#pragma once

#include <optional>
#include <set>
#include <string>

#include "agent/inputs/node/node.h"

namespace coreward {

// What the service works from. Unlike a command, it cannot stop at a broken file.
struct Inputs {
  std::optional<Node> node;       // absent until there is something to go by
  std::optional<Error> fault;     // why the files as they are now are not in use
  std::set<std::string> watched;  // a change to any of these is a reason to read again
};

// Reads the machine and the files again. If they cannot be used, `last` stays in force as far as that is safe.
Inputs read_inputs(const Root& root, const ConfigOverrides& overrides, const Inputs& last);

}  // namespace coreward
