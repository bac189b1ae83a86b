#include "agent/inputs/manifests/manifest_keys.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>
#include <vector>

#include <fmt/core.h>

#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Names = std::vector<std::string_view>;

constexpr std::array<std::string_view, 9> kWorkloadKinds{"Deployment", "StatefulSet",           "DaemonSet",
                                                         "ReplicaSet", "ReplicationController", "Job",
                                                         "CronJob",    "DeploymentConfig",      "PodTemplate"};

struct LevelKeys {
  Names read;                // the keys that placement reads
  std::string_view place{};  // the level's name in messages; empty if find_wrong_key() refuses every other key
  Names others{};            // the remaining keys of Kubernetes 1.35
};

const LevelKeys& keys_at(ManifestLevel level) {
  using enum ManifestLevel;
  // clang-format off
  static const std::map<ManifestLevel, LevelKeys> kKeys{
      {kObject, {{"kind", "metadata", "spec", "status"}, "an object", {"apiVersion"}}},
      {kList, {{"kind", "metadata", "items"}, "a list", {"apiVersion"}}},
      {kPodTemplateObject, {{"kind", "metadata", "template"}, "a PodTemplate", {"apiVersion"}}},
      {kMetadata, {{"name", "generateName", "namespace", "labels", "annotations", "deletionTimestamp"}, "metadata",
          {"creationTimestamp", "deletionGracePeriodSeconds", "finalizers", "generation", "managedFields",
           "ownerReferences", "resourceVersion", "selfLink", "uid"}}},
      {kDeploymentSpec, {{"replicas", "template"}, "a Deployment's spec",
          {"minReadySeconds", "paused", "progressDeadlineSeconds", "revisionHistoryLimit", "selector", "strategy"}}},
      {kDeploymentConfigSpec, {{"replicas", "template"}, "a DeploymentConfig's spec",
          {"minReadySeconds", "paused", "revisionHistoryLimit", "selector", "strategy", "test", "triggers"}}},
      {kStatefulSetSpec, {{"replicas", "template"}, "a StatefulSet's spec",
          {"minReadySeconds", "ordinals", "persistentVolumeClaimRetentionPolicy", "podManagementPolicy",
           "revisionHistoryLimit", "selector", "serviceName", "updateStrategy", "volumeClaimTemplates"}}},
      {kReplicaSetSpec, {{"replicas", "template"}, "the spec of a ReplicaSet or ReplicationController",
          {"minReadySeconds", "selector"}}},
      {kDaemonSetSpec, {{"template"}, "a DaemonSet's spec",
          {"minReadySeconds", "revisionHistoryLimit", "selector", "updateStrategy"}}},
      {kJobSpec, {{"parallelism", "completions", "template"}, "a Job's spec",
          {"activeDeadlineSeconds", "backoffLimit", "backoffLimitPerIndex", "completionMode", "managedBy",
           "manualSelector", "maxFailedIndexes", "podFailurePolicy", "podReplacementPolicy", "selector",
           "successPolicy", "suspend", "ttlSecondsAfterFinished"}}},
      {kCronJobSpec, {{"jobTemplate"}, "a CronJob's spec",
          {"concurrencyPolicy", "failedJobsHistoryLimit", "schedule", "startingDeadlineSeconds",
           "successfulJobsHistoryLimit", "suspend", "timeZone"}}},
      {kTemplate, {{"metadata", "spec"}, "a template"}},
      {kPodSpec, {{"containers", "initContainers", "resources", "overhead"}, "a pod's spec",
          {"activeDeadlineSeconds", "affinity", "automountServiceAccountToken", "dnsConfig", "dnsPolicy",
           "enableServiceLinks", "ephemeralContainers", "hostAliases", "hostIPC", "hostNetwork", "hostPID", "hostUsers",
           "hostname", "hostnameOverride", "imagePullSecrets", "nodeName", "nodeSelector", "os", "preemptionPolicy",
           "priority", "priorityClassName", "readinessGates", "resourceClaims", "restartPolicy", "runtimeClassName",
           "schedulerName", "schedulingGates", "securityContext", "serviceAccount", "serviceAccountName",
           "setHostnameAsFQDN", "shareProcessNamespace", "subdomain", "terminationGracePeriodSeconds", "tolerations",
           "topologySpreadConstraints", "volumes", "workloadRef"}}},
      {kContainer, {{"name", "resources", "restartPolicy"}, "a container",
          {"args", "command", "env", "envFrom", "image", "imagePullPolicy", "lifecycle", "livenessProbe", "ports",
           "readinessProbe", "resizePolicy", "restartPolicyRules", "securityContext", "startupProbe", "stdin",
           "stdinOnce", "terminationMessagePath", "terminationMessagePolicy", "tty", "volumeDevices", "volumeMounts",
           "workingDir"}}},
      {kResources, {{"limits", "requests", "claims"}}},
      {kAmounts, {{"cpu", "memory", "ephemeral-storage"}}},
  };
  // clang-format on
  return kKeys.at(level);
}

struct KeyPlace {
  std::string_view key;
  std::string_view place;
};

constexpr std::array<KeyPlace, 17> kKeyPlaces{{
    {"resources", "in a container, beside its name"},
    {"limits", "below a container's resources"},
    {"requests", "below a container's resources"},
    {"cpu", "below resources.limits or resources.requests"},
    {"memory", "below resources.limits or resources.requests"},
    {"containers", "in the pod's spec, which in a workload is template.spec"},
    {"initContainers", "in the pod's spec, beside containers"},
    {"overhead", "in the pod's spec, beside containers"},
    {"replicas", "in the spec of a Deployment, StatefulSet or ReplicaSet; a Job has parallelism"},
    {"parallelism", "in a Job's spec; a Deployment has replicas"},
    {"template", "in a workload's spec, which in a CronJob is jobTemplate.spec"},
    {"jobTemplate", "in a CronJob's spec"},
    {"spec", "beside metadata"},
    {"metadata", "beside spec"},
    {"namespace", "below metadata"},
    {"labels", "below metadata"},
    {"annotations", "below metadata"},
}};

std::string_view nearest_of(const Names& names, std::string_view typed) {
  return std::ranges::min(names, {},
                          [&](std::string_view name) { return edit_distance(typed.substr(0, 2 * name.size()), name); });
}

bool is_amount_of_placement(const TreeNode& entry) {
  return entry.key == "cpu" || entry.key == "memory" || entry.key.starts_with(kHugePagesPrefix);
}

// Finds a key that was indented too far, such as `resources` into the last item of `env`. The value's shape decides,
// because a volume claim has resources of its own and a label may have any name.
const TreeNode* find_misindented(const TreeNode& node) {
  for (const TreeNode& child : node.children) {
    const std::string_view key = child.key;
    const auto& inside = child.children;
    if (((key == "containers" || key == "initContainers") && child.is_list()) ||
        ((key == "limits" || key == "requests") && std::ranges::any_of(inside, is_amount_of_placement)) ||
        (key == "replicas" && child.kind == TreeNode::Kind::kBare && parse_integer<int>(child.text)))
      return &child;
    if (const TreeNode* misindented = find_misindented(child)) return key == "resources" ? &child : misindented;
  }
  return nullptr;
}

Slip misspelt(const TreeNode& entry, std::string_view meant) {
  return {entry.line, fmt::format("unknown key {}; the nearest known one is {}", in_quotes(entry.key), meant)};
}

std::optional<Slip> misplaced(const TreeNode& entry) {
  for (const KeyPlace& proper : kKeyPlaces) {
    if (resembles(entry.key, proper.key) || (proper.key == "memory" && entry.key.starts_with(kHugePagesPrefix))) {
      const std::string_view meant = entry.key.starts_with(kHugePagesPrefix) ? "it" : proper.key;
      return Slip{entry.line,
                  fmt::format("misplaced key {}; {} belongs {}", in_quotes(entry.key), meant, proper.place)};
    }
  }
  return std::nullopt;
}

std::optional<Slip> check_entry(const TreeNode& entry, ManifestLevel level) {
  if (std::optional<Slip> slip = slip_in_key(entry)) return slip;
  const Names& known = keys_at(level).read;
  const std::string_view key = entry.key;
  const bool is_amount = level == ManifestLevel::kAmounts;
  if (is_among(known, key) || (is_amount && (key.starts_with(kHugePagesPrefix) || has_part(key, '/')))) {
    const TreeNode* misindented = key == "labels" || key == "annotations" ? find_misindented(entry) : nullptr;
    // A scalar here is no mistake, because a label may be called "replicas".
    return misindented != nullptr && !misindented->is_scalar() ? misplaced(*misindented) : slip_in_value(entry);
  }
  for (const std::string_view name : known) {
    if (resembles(key, name)) return misspelt(entry, name);
    if (key.starts_with(name) && key.substr(name.size()).find_first_of(":=") == 0)
      return Slip{entry.line, fmt::format("unknown key {}; put a colon and a space after {}", in_quotes(key), name)};
  }
  if (is_amount && (resembles(key.substr(0, key.rfind('-')), "hugepages") || resembles(key.substr(0, 9), "hugepages")))
    return misspelt(entry, "hugepages-SIZE, as in hugepages-2Mi");
  if (std::optional<Slip> slip = misplaced(entry)) return slip;
  if (keys_at(level).place.empty())
    return misspelt(entry, is_amount && key.starts_with("mem") ? "memory" : nearest_of(known, key));
  // An unknown top-level key may hold YAML anchors, and OpenShift's `strategy` has resources of its own.
  const bool is_top = is_among(known, "kind");
  const TreeNode* misindented = is_top || key == "strategy" ? nullptr : find_misindented(entry);
  return misindented != nullptr ? misplaced(*misindented) : std::nullopt;
}

std::string group_of(const TreeNode& object) {
  const std::string version = object.text_at({"apiVersion"});
  return version.substr(0, has_part(version, '/') ? version.find('/') : 0);
}

bool has_containers(const TreeNode& owner) {
  const TreeNode* containers = owner.find({"spec", "containers"});
  return containers != nullptr && containers->is_list();
}

std::string group_and_kind(const TreeNode& object, std::string_view kind) {
  return fmt::format("{}/{}", group_of(object), kind);
}

}  // namespace

bool resembles(std::string_view typed, std::string_view known) {
  const std::size_t slips = known.size() <= 5 ? 1 : 2;
  if (typed.size() + slips < known.size() || known.size() + slips < typed.size()) return false;
  // This cheap test rejects nearly every key of a large list before the edit distance is computed.
  const auto is_foreign = [known](unsigned char letter) {
    return std::ranges::none_of(known, [letter](unsigned char own) { return (own | ' ') == (letter | ' '); });
  };
  return static_cast<std::size_t>(std::ranges::count_if(typed, is_foreign)) <= slips &&
         edit_distance(typed, known) <= slips;
}

std::optional<Slip> find_wrong_key(const TreeNode& map, ManifestLevel level) {
  if (!map.is_map()) return std::nullopt;
  for (const TreeNode& entry : map.children) {
    if (std::optional<Slip> slip = check_entry(entry, level)) return slip;
  }
  return std::nullopt;
}

std::optional<Slip> unknown_key(const TreeNode& entry, ManifestLevel level) {
  const auto& [read, place, others] = keys_at(level);
  if (place.empty() || is_among(read, entry.key) || is_among(others, entry.key)) return std::nullopt;
  const auto meant = std::ranges::find_if(others, [&](auto known) { return resembles(entry.key, known); });
  const std::string advice = meant != others.end() ? fmt::format("the nearest known one is {}", *meant)
                                                   : "it is passed over here, and Kubernetes 1.35 refuses it";
  return Slip{entry.line, fmt::format("unknown key {} in {}; {}", in_quotes(entry.key), place, advice)};
}

ManifestLevel level_of_spec(std::string_view workload) {
  if (workload == "Deployment") return ManifestLevel::kDeploymentSpec;
  if (workload == "DeploymentConfig") return ManifestLevel::kDeploymentConfigSpec;
  if (workload == "StatefulSet") return ManifestLevel::kStatefulSetSpec;
  if (workload == "DaemonSet") return ManifestLevel::kDaemonSetSpec;
  return workload.ends_with("Job") ? ManifestLevel::kJobSpec : ManifestLevel::kReplicaSetSpec;
}

bool has_pod_template(const TreeNode& node) {
  return ((node.key == "template" || node.key.ends_with("Template")) && has_containers(node)) ||
         std::ranges::any_of(node.children, has_pod_template);
}

bool describes_pods(const TreeNode& object, std::string_view kind) {
  // These kinds start pods without showing a template: they fetch their manifests, or describe pods in their own way.
  static const Names kWithoutSign{"argoproj.io/Application",
                                  "argoproj.io/ApplicationSet",
                                  "argoproj.io/Workflow",
                                  "argoproj.io/CronWorkflow",
                                  "helm.cattle.io/HelmChart",
                                  "tekton.dev/PipelineRun",
                                  "tekton.dev/TaskRun",
                                  "helm.toolkit.fluxcd.io/HelmRelease",
                                  "kustomize.toolkit.fluxcd.io/Kustomization",
                                  "kustomize.config.k8s.io/Kustomization",
                                  "serving.kserve.io/InferenceService"};
  if (has_containers(object) || is_among(kWithoutSign, group_and_kind(object, kind))) return true;
  // A template under `data` or `status` starts no pod.
  const TreeNode* spec = object.find({"spec"});
  const TreeNode* own_template = object.find({"template"});
  if ((spec != nullptr && has_pod_template(*spec)) || (own_template != nullptr && has_pod_template(*own_template)))
    return true;
  if (spec == nullptr || !is_custom_resource(object) || kind == "CustomResourceDefinition") return false;
  // An operator's resource has no template, but says how many pods to run, of which image, or with which requests.
  return find_misindented(*spec) != nullptr || spec->find({"instances"}) != nullptr || spec->find({"image"}) != nullptr;
}

bool is_replicated_plainly(const TreeNode& object, std::string_view kind) {
  static const Names kKinds{"argoproj.io/Rollout",     "apps.kruise.io/CloneSet", "batch.volcano.sh/Job",
                            "jobset.x-k8s.io/JobSet",  "ray.io/RayCluster",       "kubeflow.org/MPIJob",
                            "kubeflow.org/PyTorchJob", "kubeflow.org/TFJob"};
  return is_among(kKinds, group_and_kind(object, kind));
}

bool is_virtual_machine(const TreeNode& object, std::string_view kind) {
  static const Names kKinds{"kubevirt.io/VirtualMachineInstance", "kubevirt.io/VirtualMachine",
                            "kubevirt.io/VirtualMachineInstanceReplicaSet", "pool.kubevirt.io/VirtualMachinePool"};
  return is_among(kKinds, group_and_kind(object, kind));
}

bool is_final_condition(const TreeNode& condition) {
  const std::string type = condition.text_at({"type"});
  return (type == "Complete" || type == "Failed") && condition.text_at({"status"}) == "True";
}

bool is_workload(std::string_view kind) { return is_among(kWorkloadKinds, kind); }

bool is_custom_resource(const TreeNode& object) {
  const std::string group = group_of(object);
  return has_part(group, '.') && group != "apps.openshift.io";
}

std::optional<std::string_view> kind_meant(const TreeNode& object, std::string_view kind) {
  if (is_custom_resource(object)) return std::nullopt;
  Names kinds(kWorkloadKinds.begin(), kWorkloadKinds.end());
  kinds.insert(kinds.end(), {"Pod", "List", "PodList"});
  const std::string group = group_of(object);
  const bool must_hold_pods =
      ((group == "apps" || group == "batch") && !kind.starts_with("ControllerRevision")) ||
      (object.find({"apiVersion"}) != nullptr && object.find({"spec", "containers"}) != nullptr);
  const bool is_word = std::ranges::all_of(kind, [](unsigned char letter) { return std::isalnum(letter) != 0; });
  const bool is_near = std::ranges::any_of(kinds, [&](auto known) { return resembles(kind, known); });
  if (!must_hold_pods && is_word && !is_near) return std::nullopt;
  const auto begun = std::ranges::find_if(kinds, [&](auto known) { return known.starts_with(kind); });
  return is_near || begun == kinds.end() ? nearest_of(kinds, kind) : *begun;
}

bool bears_on_placement(const TreeNode& entry) {
  static const std::set<std::string_view> kRead{
      // Pods and workloads.
      "items", "metadata", "labels", "annotations", "ownerReferences", "spec", "template", "jobTemplate", "status",
      "containers", "initContainers", "resources", "limits", "requests", "overhead", "ports", "os", "nodeSelector",
      // Anti-affinity.
      "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "labelSelector", "matchLabels",
      "matchExpressions", "values", "namespaces", "namespaceSelector",
      // LimitRanges, RuntimeClasses, autoscalers and Templates.
      "default", "defaultRequest", "min", "max", "podFixed", "scaleTargetRef", "objects", "parameters",
      // Virtual machines.
      "virtualMachineTemplate", "domain", "cpu", "ioThreads", "memory", "hugepages", "devices", "gpus", "hostDevices"};
  if (entry.key == "conditions") return std::ranges::any_of(entry.children, is_final_condition);
  return kRead.contains(entry.key) || (!entry.key.ends_with("Statuses") && find_misindented(entry) != nullptr);
}

}  // namespace coreward
