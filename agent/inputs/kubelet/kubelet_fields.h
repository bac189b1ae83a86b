#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/formats/tree.h"
#include "agent/inputs/kubelet/kubelet_flags.h"
#include "policy/kubelet/fields.h"
#include "policy/settings.h"
#include "topology/base/error.h"

namespace coreward {

// This setting exists only as a flag, so its field has the flag's name.
inline constexpr std::string_view kIgnoreEviction = "--experimental-allocatable-ignore-eviction";

// The fields of a KubeletConfiguration that we plan by, with their flags. A fault in one of them is an error.
inline constexpr std::array kFieldRules{
    FieldRule{"cgroupsPerQOS", "--cgroups-per-qos", Shape::kBoolean},
    FieldRule{"cgroupRoot", "--cgroup-root", Shape::kText},
    FieldRule{"cgroupDriver", "--cgroup-driver", Shape::kText},
    FieldRule{"enforceNodeAllocatable", "--enforce-node-allocatable", Shape::kList},
    FieldRule{"kubeReserved", "--kube-reserved", Shape::kMap},
    FieldRule{"kubeReservedCgroup", "--kube-reserved-cgroup", Shape::kText},
    FieldRule{"systemReserved", "--system-reserved", Shape::kMap},
    FieldRule{"systemReservedCgroup", "--system-reserved-cgroup", Shape::kText},
    FieldRule{"reservedSystemCPUs", "--reserved-cpus", Shape::kText},
    FieldRule{"evictionHard", "--eviction-hard", Shape::kMap, '<'},
    FieldRule{"mergeDefaultEvictionSettings", "", Shape::kBoolean},
    FieldRule{kIgnoreEviction, kIgnoreEviction, Shape::kBoolean},
    FieldRule{"cpuManagerPolicy", "--cpu-manager-policy", Shape::kText},
    FieldRule{"cpuManagerPolicyOptions", "--cpu-manager-policy-options", Shape::kMap},
    FieldRule{"topologyManagerPolicy", "--topology-manager-policy", Shape::kText},
    FieldRule{"topologyManagerScope", "--topology-manager-scope", Shape::kText},
    FieldRule{"containerRuntimeEndpoint", "--container-runtime-endpoint", Shape::kText},
    FieldRule{"memoryManagerPolicy", "--memory-manager-policy", Shape::kText},
    FieldRule{"reservedMemory", "--reserved-memory", Shape::kNodeLimits},
    FieldRule{"failCgroupV1", "--fail-cgroupv1", Shape::kBoolean},
    FieldRule{"maxPods", "--max-pods", Shape::kNumber},
    FieldRule{"podsPerCore", "--pods-per-core", Shape::kNumber},
};

inline const FieldRule* rule_with(std::string_view FieldRule::*column, std::string_view wanted) {
  const auto* const rule = std::ranges::find(kFieldRules, wanted, column);
  return rule == kFieldRules.end() ? nullptr : rule;
}

// The fields that we plan by and those that we check, merged as the kubelet merges them. Call the functions in the
// order of their declarations. https://github.com/kubernetes/kubernetes/blob/master/cmd/kubelet/app/server.go
class KubeletFields {
 public:
  explicit KubeletFields(FieldsByName fields = {}) : fields_(std::move(fields)) {}

  Result<void> load_config(const TextFile& file, Diagnostics& warnings);
  // Merges the fields of a map, which may stand anywhere in the file.
  Result<void> merge(const TreeNode& document, const TextFile& file, bool null_deletes, Diagnostics& warnings);
  // Merges the fields below `key` in another program's file.
  Result<void> merge_section(const TextFile& file, std::string_view key, Diagnostics& warnings);
  // Call this if there is a --config-dir, even an empty one.
  Result<void> merge_drop_ins(const std::vector<TextFile>& drop_ins, Diagnostics& warnings);
  Result<void> apply_flags(const std::vector<KubeletFlag>& flags);

  bool has(std::string_view name) const { return fields_.contains(name); }
  // Returns an empty field if it is not set.
  KubeletField get(std::string_view name) const;
  FieldsByName checked() const;
  // What the kubelet cannot decode in the fields that we only check. It does not keep us from planning.
  const std::vector<std::string>& malformed() const { return malformed_; }

 private:
  Result<void> merge_field(const TreeNode& value, const FieldRule& rule, const TextFile& file, bool null_deletes);

  FieldsByName fields_;
  std::vector<std::string> malformed_;
};

// Warns where the kubelet reads a KubeletConfiguration differently from how it was meant: a key that we use is
// misspelt, repeated or wrongly indented, or a value has a type that the kubelet refuses. `file` is printable.
void warn_of_slips(const TreeNode& document, const std::string& file, Diagnostics& warnings);

// For a field that we only check: a message for each value whose type the kubelet refuses.
std::vector<std::string> wrong_types_in(const TreeNode& value, Shape shape, const std::string& file);

// Parses the merged fields, and refuses what would stop a kubelet on any machine:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/apis/config/validation/validation.go
Result<KubeletSettings> interpret_kubelet_fields(const KubeletFields& fields, Diagnostics& warnings);

}  // namespace coreward
