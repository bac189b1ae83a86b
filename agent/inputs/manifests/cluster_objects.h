#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "agent/inputs/manifests/objects.h"

namespace coreward {

// What a namespace's LimitRanges say of one resource of a container.
struct LimitRange {
  std::optional<Quantity> default_limit;
  std::optional<Quantity> default_request;
  std::optional<Quantity> least;
  std::optional<Quantity> most;
};

// The objects that start no pod, but change the pods of others: LimitRanges, RuntimeClasses and autoscalers.
class ClusterObjects {
 public:
  // Ignores an object of any other kind. The object's tree must outlive this class.
  Result<void> add(const ManifestObject& object, const ManifestFile& file);

  LimitRange limit_range(const std::string& namespace_name, std::string_view resource) const;
  // Null if the manifests do not have it.
  const TreeNode* runtime_class(const std::string& name) const;
  // The replicas that an idle workload has once its autoscaler has acted.
  std::size_t scaled(const ManifestObject& workload, std::size_t replicas) const;

 private:
  struct Bounds {
    std::size_t least;
    std::size_t most;
  };

  Result<void> add_limit_range(const TreeNode& object, const ManifestFile& file);
  Result<void> add_autoscaler(const ManifestObject& object, const ManifestFile& file);

  std::map<std::string, std::map<std::string_view, LimitRange>> limit_ranges_;
  std::map<std::string, const TreeNode*> runtime_classes_;
  std::map<std::string, Bounds> autoscalers_;  // by the key of the workload
};

}  // namespace coreward
