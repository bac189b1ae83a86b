#include <fmt/core.h>

#include "agent/inputs/manifests/pod_reader.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// Init containers have ended when the others start, so only sidecars' ports count.
Result<void> read_host_ports(const TreeNode& spec, const ManifestFile& file, std::vector<HostPort>& ports) {
  constexpr std::size_t kMostHostPorts = 1000;
  const bool is_on_host_network = TRY(file.flag_at(spec, {"hostNetwork"})).value_or(false);
  for (const std::string_view key : {"initContainers", "containers"}) {
    const TreeNode& containers = *TRY(file.list(spec, {key}));
    for (const TreeNode& container : containers.children) {
      if (key == "initContainers" && container.text_at({"restartPolicy"}) != "Always") continue;
      const TreeNode& listed = *TRY(file.list(container, {"ports"}));
      for (const TreeNode& port : listed.children) {
        std::size_t number = TRY(file.count_at(port, {"hostPort"})).value_or(0);
        if (number == 0 && is_on_host_network) number = TRY(file.count_at(port, {"containerPort"})).value_or(0);
        if (number == 0) continue;
        if (ports.size() == kMostHostPorts)
          return file.wrong(port, "ports", fmt::format("the limit is {} host ports a pod", kMostHostPorts));
        const std::string address = TRY(file.name_at(port, {"hostIP"}));
        const std::string protocol = TRY(file.name_at(port, {"protocol"}));
        ports.push_back(
            {address == "0.0.0.0" ? "" : address, fmt::format("{}/{}", number, protocol.empty() ? "TCP" : protocol)});
      }
    }
  }
  return {};
}

std::set<std::string> texts_of(const TreeNode& list) {
  std::set<std::string> texts;
  for (const TreeNode& item : list.children) texts.insert(item.text);
  return texts;
}

Result<std::vector<LabelRequirement>> read_selector(const TreeNode& selector, const ManifestFile& file) {
  std::vector<LabelRequirement> requirements;
  const TreeNode& labels = *TRY(file.child(selector, {"matchLabels"}));
  requirements.reserve(labels.children.size());
  for (const TreeNode& label : labels.children)
    requirements.push_back({.key = label.key, .values = std::set{label.text}, .is_negated = false});
  const TreeNode& expressions = *TRY(file.list(selector, {"matchExpressions"}));
  for (const TreeNode& expression : expressions.children) {
    const std::string test = expression.text_at({"operator"});
    LabelRequirement requirement{
        .key = expression.text_at({"key"}), .values = {}, .is_negated = test == "NotIn" || test == "DoesNotExist"};
    if (test == "In" || test == "NotIn") {
      requirement.values = texts_of(*TRY(file.list(expression, {"values"})));
    } else if (test != "Exists" && test != "DoesNotExist") {
      return file.wrong(expression, "operator",
                        in_quotes(test) + " is unknown; write In, NotIn, Exists or DoesNotExist");
    }
    requirements.push_back(std::move(requirement));
  }
  return requirements;
}

Result<void> read_anti_affinities(const TreeNode& spec, const std::string& namespace_name, const ManifestFile& file,
                                  std::vector<AntiAffinity>& anti_affinities) {
  const TreeNode& terms =
      *TRY(file.list(spec, {"affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"}));
  for (const TreeNode& term : terms.children) {
    const TreeNode& selector = *TRY(file.child(term, {"labelSelector"}));
    const TreeNode& namespace_selector = *TRY(file.child(term, {"namespaceSelector"}));
    if (!selector.is_map()) continue;
    // Every node has the label of its hostname. The other labels of nodes and namespaces are the API server's.
    if (term.text_at({"topologyKey"}) != "kubernetes.io/hostname" || !namespace_selector.children.empty() ||
        term.find({"mismatchLabelKeys"}) != nullptr) {
      file.warn("not-checked", {term.line,
                                "this podAntiAffinity is not simulated, and may keep pods apart that are shown "
                                "together"});
      continue;
    }
    AntiAffinity anti_affinity;
    anti_affinity.labels = TRY(read_selector(selector, file));
    if (!namespace_selector.is_map()) {
      anti_affinity.namespaces = texts_of(*TRY(file.list(term, {"namespaces"})));
      if (anti_affinity.namespaces->empty()) anti_affinity.namespaces->insert(namespace_name);
    }
    anti_affinities.push_back(std::move(anti_affinity));
  }
  return {};
}

}  // namespace

Result<PodConstraints> read_constraints(const TreeNode& spec, const std::string& namespace_name,
                                        const ManifestFile& file) {
  PodConstraints constraints;
  TRY(read_host_ports(spec, file, constraints.host_ports));
  TRY(read_anti_affinities(spec, namespace_name, file, constraints.anti_affinities));
  constraints.is_for_windows =
      spec.text_at({"os", "name"}) == "windows" || spec.text_at({"nodeSelector", "kubernetes.io/os"}) == "windows";
  return constraints;
}

}  // namespace coreward
