#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/settings.h"
#include "topology/base/error.h"

// The fields of a KubeletConfiguration, before they are interpreted.
namespace coreward {

enum class Shape { kText, kNumber, kDuration, kBoolean, kList, kMap, kGates, kNodeLimits };

struct FieldRule {
  std::string_view name;  // a setting that exists only as a flag has the flag's name
  std::string_view flag;
  Shape shape;
  char separator = '=';  // between key and value, in the flag of a map
  std::int64_t least = 0;
  std::int64_t most = std::numeric_limits<std::int32_t>::max();
};

// A scalar, a list or a map, still as text.
struct KubeletField {
  std::string origin = "default";
  std::string text;
  std::vector<std::string> items;
  std::map<std::string, Setting<std::string>> entries;
};

using FieldsByName = std::map<std::string, KubeletField, std::less<>>;

// The CPU policy options that a drop-in has set to null, which an older kubelet keeps.
inline constexpr std::string_view kClearedOptions = "cleared cpuManagerPolicyOptions";

// The fields on which it depends whether the kubelet starts.
std::span<const FieldRule> checked_fields();
// Null if no checked field has that name or flag.
const FieldRule* checked_field_with(std::string_view FieldRule::*column, std::string_view wanted);

// Only their type is checked, and they are not kept, since they have the cluster's addresses and names.
inline constexpr std::array kListFields{"allowedUnsafeSysctls", "clusterDNS", "registerWithTaints",
                                        "shutdownGracePeriodByPodPriority", "tlsCipherSuites"};

Result<void> check_eviction_signal(std::string_view name);
// "100Mi" or "5%". To the kubelet "0%" and "100%" mean no threshold:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/eviction/helpers.go
Result<EvictionThreshold> parse_threshold(std::string_view text);
bool is_label_value(std::string_view text);
// A gate or a boolean field. The reader has refused any text that is no boolean.
bool is_true(std::string_view text);
// Whether Go's strconv.ParseBool takes it.
bool is_go_boolean(std::string_view text);

}  // namespace coreward
