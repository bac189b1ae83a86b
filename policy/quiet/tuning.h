#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/placement/pod.h"

namespace coreward {

inline constexpr std::array<std::string_view, 4> kTuningAnnotations{
    "cpu-load-balancing.crio.io", "cpu-c-states.crio.io", "cpu-freq-governor.crio.io", "irq-load-balancing.crio.io"};

// Adds the annotation to `kept` if it is one of those, or may be a misspelling of one. Only a real one keeps its value,
// since that of any other could be a secret.
bool keep_if_for_tuning(std::string_view key, std::string_view value, Labels& kept);
// Why no node can give what the annotation asks for, if its value is not a valid one.
std::optional<std::string> fault_in_tuning_value(std::string_view key, std::string_view value);

using AnnotationsByPod = std::map<std::string, Labels>;  // by uid

// What a pod's annotations ask for one of its containers, in their own words. Empty text asks for nothing.
// https://github.com/cri-o/cri-o/blob/main/internal/runtimehandlerhooks/high_performance_hooks_linux.go
struct TuningRequest {
  std::string load_balancing{};
  std::string c_states{};
  std::string governor{};

  static bool is_annotation(std::string_view key);
  // An annotation that ends in "/NAME" is for that container, and outranks the pod's.
  static TuningRequest of(const Labels& annotations, std::string_view container);
  // What CRI-O's hooks do for each container of a pod for which they run. They know no annotation that ends in "/NAME".
  static TuningRequest of_crio_hooks(const Labels& annotations);
  bool asks_for_isolation() const;
  // Without the settings that `other` asks for.
  TuningRequest without(const TuningRequest& other) const;
  bool operator==(const TuningRequest&) const = default;
};

// Whether the annotations ask CRI-O to keep interrupts off the container, in a way that its hook passes over.
bool crio_misses_interrupts(const Labels& annotations, std::string_view container, bool hooks_run);

struct TunedContainer {
  std::string uid;
  std::string namespace_name;
  std::string pod;
  std::string name;
  std::string cgroup{};  // empty until it starts
  TuningRequest request{};
  TuningRequest left_to_crio{};

  bool operator==(const TunedContainer&) const = default;
};

// The containers that ask for tuning, of the namespaces that may, and all that CRI-O makes a partition for.
struct Tuning {
  std::vector<TunedContainer> containers{};
  // A pinned container of any namespace asks CRI-O to keep interrupts away, and CRI-O's hook does not run for it.
  bool crio_misses_interrupts = false;

  bool operator==(const Tuning&) const = default;
};

}  // namespace coreward
