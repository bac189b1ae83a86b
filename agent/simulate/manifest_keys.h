#pragma once

#include <optional>
#include <string_view>

#include "agent/formats/slips.h"
#include "agent/formats/tree.h"

// Finds the slips that would change a pod's CPUs unnoticed. A key that resembles none of those that placement reads is
// not refused, since each release of Kubernetes adds some.
namespace coreward {

inline constexpr std::string_view kHugePagesPrefix = "hugepages-";

// The maps of a manifest that placement reads.
enum class ManifestLevel {
  kObject,
  kList,
  kPodTemplateObject,
  kMetadata,
  kDeploymentSpec,
  kDeploymentConfigSpec,
  kStatefulSetSpec,
  kReplicaSetSpec,  // and a ReplicationController's
  kDaemonSetSpec,
  kJobSpec,
  kCronJobSpec,
  kTemplate,
  kPodSpec,
  kContainer,
  kResources,
  kAmounts,
};

// The first key of `map` that is misspelt or belongs elsewhere, or value that holds something pasted.
std::optional<Slip> find_wrong_key(const TreeNode& map, ManifestLevel level);
// For an entry that find_wrong_key() let through, if Kubernetes has no such key at that level.
std::optional<Slip> unknown_key(const TreeNode& entry, ManifestLevel level);

bool is_workload(std::string_view kind);
// Of the spec that holds the pod's template, which in a CronJob is the Job's.
ManifestLevel level_of_spec(std::string_view workload);
// Whether an object of any kind has containers or a pod's template.
bool describes_pods(const TreeNode& object);
// Whether its apiVersion is that of a custom resource, whose kind may be any word.
bool is_custom_resource(const TreeNode& object);
// For an object of a kind that is passed over: the one that was probably meant.
std::optional<std::string_view> kind_meant(const TreeNode& object, std::string_view kind);
// Whether the two differ by no more than a slip of the fingers.
bool resembles(std::string_view typed, std::string_view known);

// Whether what is inside this entry is read or checked. Most of what `kubectl get` prints is not.
bool bears_on_placement(const TreeNode& entry);

}  // namespace coreward
