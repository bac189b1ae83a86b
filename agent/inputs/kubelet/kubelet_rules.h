#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// The fields of a KubeletConfiguration that we use, with their flags.
namespace coreward {

// No file can set this, so its field goes by the name of the flag.
inline constexpr std::string_view kIgnoreEviction = "--experimental-allocatable-ignore-eviction";

enum class Shape { kText, kNumber, kBoolean, kList, kMap, kNodeLimits };

struct FieldRule {
  std::string_view name;
  std::string_view flag;
  Shape shape;
  char separator = '=';  // between key and value, in the flag of a map
};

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

}  // namespace coreward
