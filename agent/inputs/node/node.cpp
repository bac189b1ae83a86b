#include "agent/inputs/node/node.h"

#include "topology/read_machine.h"

namespace coreward {

Node node_without_settings(const Root& root) {
  Node node;
  node.root = root;
  node.hierarchy = Hierarchy::detect(root);
  return node;
}

Result<Node> read_node(const Root& root, const ConfigOverrides& overrides) {
  Node node = node_without_settings(root);
  node.config = TRY(load_config(root, overrides));
  node.machine = TRY(read_machine(root));
  return node;
}

bool systemd_is_init(const Root& root) {
  if (root.exists("/run/systemd/system")) return true;
  return !root.is_live() && root.attribute("/proc/1/comm").value_or("systemd") == "systemd";
}

}  // namespace coreward
