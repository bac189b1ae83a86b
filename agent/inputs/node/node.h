#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/node/config.h"
#include "agent/inputs/node/unit_affinities.h"
#include "cgroupfs/hierarchy.h"

namespace coreward {

// A process without which the node is lost, such as the kubelet or sshd.
struct VitalDaemon {
  int pid = 0;
  std::string cgroup;
};

// The inputs that seldom change.
struct Node {
  Root root;
  Machine machine;
  Hierarchy hierarchy;
  Config config;
  // Our TOML is broken and was never good, so nothing says what the operator wants.
  bool essentials_only = false;
  // It takes hundreds of files, so it is read at its first use.
  mutable std::optional<Result<UnitAffinities>> unit_affinities{};
  // So are these, which take the whole mount table, and a file or two for each unit.
  mutable std::optional<bool> has_recursive_floors{};
  mutable std::optional<std::vector<VitalDaemon>> vital_daemons{};

  const OwnSettings& own() const { return config.settings.own; }
  bool only_observes() const { return own().mode.value == Mode::kObserve; }
};

// With neither its machine nor its configuration yet.
Node node_without_settings(const Root& root);
Result<Node> read_node(const Root& root, const ConfigOverrides& overrides);

// A capture that does not say counts as systemd's.
bool systemd_is_init(const Root& root);

}  // namespace coreward
