#include "agent/inputs/manifests/cluster_objects.h"

#include <algorithm>
#include <limits>

namespace coreward {

Result<void> ClusterObjects::add(const ManifestObject& object, const ManifestFile& file) {
  const TreeNode& tree = *object.tree;
  if (object.kind == "LimitRange") {
    TRY(add_limit_range(tree, file));
  } else if (object.kind == "HorizontalPodAutoscaler" || object.kind == "ScaledObject") {
    TRY(add_autoscaler(object, file));
  } else if (object.kind == "RuntimeClass") {
    runtime_classes_[tree.text_at({"metadata", "name"})] = &tree;
  } else if (object.kind == "ResourceQuota") {
    file.warn("not-checked", {object.kind_line(), "a ResourceQuota is not simulated, and may allow fewer pods"});
  } else {
    return {};
  }
  file.warn_of_repeats(tree);
  return {};
}

// The defaults fall back as in https://github.com/kubernetes/kubernetes/blob/master/pkg/apis/core/v1/defaults.go.
Result<void> ClusterObjects::add_limit_range(const TreeNode& object, const ManifestFile& file) {
  const TreeNode& items = *TRY(file.list(object, {"spec", "limits"}));
  for (const TreeNode& item : items.children) {
    const std::string type = item.text_at({"type"});
    if (type == "Pod" || item.find({"maxLimitRequestRatio"}) != nullptr)
      file.warn("not-checked", {item.line, "a LimitRange's ratios and its bounds for whole pods are not simulated"});
    if (type != "Container") continue;
    for (const std::string_view resource : {"cpu", "memory"}) {
      const std::optional<Quantity> least = TRY(file.quantity(item, "min", resource));
      const std::optional<Quantity> most = TRY(file.quantity(item, "max", resource));
      std::optional<Quantity> limit = TRY(file.quantity(item, "default", resource));
      std::optional<Quantity> request = TRY(file.quantity(item, "defaultRequest", resource));
      if (!limit) limit = most;
      if (!request) request = limit ? limit : least;
      LimitRange& range = limit_ranges_[namespace_of(object)][resource];
      if (!range.default_limit) range.default_limit = limit;
      if (!range.default_request) range.default_request = request;
      range.least = std::max(range.least, least);
      if (most && (!range.most || *most < *range.most)) range.most = most;
    }
  }
  return {};
}

// KEDA's ScaledObject makes a HorizontalPodAutoscaler, and has other names for its bounds.
Result<void> ClusterObjects::add_autoscaler(const ManifestObject& object, const ManifestFile& file) {
  const TreeNode& spec = *TRY(file.child(*object.tree, {"spec"}));
  const bool is_keda = object.kind == "ScaledObject";
  const std::size_t least = TRY(file.count_at(spec, {is_keda ? "minReplicaCount" : "minReplicas"})).value_or(1);
  const std::size_t most = TRY(file.count_at(spec, {is_keda ? "maxReplicaCount" : "maxReplicas"}))
                               .value_or(std::numeric_limits<std::size_t>::max());
  const std::string kind = spec.text_at({"scaleTargetRef", "kind"});
  const std::string name = spec.text_at({"scaleTargetRef", "name"});
  autoscalers_[object_key(namespace_of(*object.tree), kind.empty() ? "Deployment" : kind, name)] = {least, most};
  return {};
}

LimitRange ClusterObjects::limit_range(const std::string& namespace_name, std::string_view resource) const {
  const auto found = limit_ranges_.find(namespace_name);
  return found == limit_ranges_.end() || !found->second.contains(resource) ? LimitRange() : found->second.at(resource);
}

const TreeNode* ClusterObjects::runtime_class(const std::string& name) const {
  const auto found = runtime_classes_.find(name);
  return found == runtime_classes_.end() ? nullptr : found->second;
}

// An autoscaler leaves a workload alone that was scaled to 0.
std::size_t ClusterObjects::scaled(const ManifestObject& workload, std::size_t replicas) const {
  const auto found = autoscalers_.find(object_key(workload));
  if (found == autoscalers_.end() || replicas == 0) return replicas;
  return std::max(found->second.least, std::min(replicas, found->second.most));
}

}  // namespace coreward
