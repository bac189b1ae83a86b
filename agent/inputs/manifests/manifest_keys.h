#pragma once

#include <optional>
#include <string_view>

#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/tree.h"

// Finds the typing mistakes in a manifest that would silently change a pod's CPUs. A key that resembles none that
// placement reads is accepted, because each release of Kubernetes adds keys.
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

// The first key of `map` that is misspelt or misplaced, or whose value has a pasted character such as a smart quote.
std::optional<Slip> find_wrong_key(const TreeNode& map, ManifestLevel level);
// A warning for an entry that find_wrong_key() accepted, if Kubernetes has no such key at that level.
std::optional<Slip> unknown_key(const TreeNode& entry, ManifestLevel level);

bool is_workload(std::string_view kind);
// The level of the spec that holds the pod template. In a CronJob that is the Job's spec.
ManifestLevel level_of_spec(std::string_view workload);
// Whether an object of any kind shows a sign that it starts pods.
bool describes_pods(const TreeNode& object, std::string_view kind);
bool has_pod_template(const TreeNode& node);
// Whether it is a known custom resource that runs each pod template as many times as the enclosing replica counts say.
bool is_replicated_plainly(const TreeNode& object, std::string_view kind);
// Whether it is one of KubeVirt's machines, or a set of them.
bool is_virtual_machine(const TreeNode& object, std::string_view kind);
// Whether an item of status.conditions says that a Job is over.
bool is_final_condition(const TreeNode& condition);
// Whether its apiVersion is that of a custom resource, whose kind may be any word.
bool is_custom_resource(const TreeNode& object);
// The kind that was probably meant, if `kind` looks like a misspelling of one that has pods.
std::optional<std::string_view> kind_meant(const TreeNode& object, std::string_view kind);
// Whether `typed` is at most one or two typing mistakes away from `known`.
bool resembles(std::string_view typed, std::string_view known);

// Whether the parser must keep this entry's children. Dropping the others saves most of the memory for `kubectl get`.
bool bears_on_placement(const TreeNode& entry);

}  // namespace coreward
