#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "topology/cpu_set.h"

namespace coreward {

// A hybrid host counts as v1: that is where its controllers are.
enum class CgroupVersion { kV1, kV2 };

// Those that the kubelet demands of a cgroup. kSystemd is v1's name=systemd tree, which only tracks processes.
enum class Controller { kCpu, kCpuacct, kCpuset, kMemory, kPids, kHugetlb, kSystemd };

// What can be set on a cgroup, in the order of writing.
enum class Attribute { kCpus, kMems, kCpuWeight, kMemory, kPids, kCpuQuota };

// A set of CPUs or nodes, or a number: shares, bytes, processes or thousandths of a CPU.
using AttributeValue = std::variant<std::uint64_t, CpuSet>;

inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

// The kubelet's conversions. Runtimes and systemd have others, which give other numbers. See
// https://github.com/kubernetes/kubernetes/blob/v1.33.0/pkg/kubelet/cm/helpers_linux.go and cgroup_manager_linux.go.
constexpr std::uint64_t shares_of_milli(std::int64_t milli) {
  return static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(std::min<std::int64_t>(milli, 256'000) * 1024 / 1000, 2, 262'144));
}
constexpr std::uint64_t weight_of_shares(std::uint64_t shares) { return 1 + (shares - 2) * 9999 / 262'142; }

// One row of the table in attribute.cpp: how one cgroup version and systemd spell an attribute.
struct AttributeFile {
  Attribute attribute;
  Controller controller;
  const char* name;
  const char* property;       // systemd's; null where systemd leaves the file alone
  const char* overridden_by;  // a property that, while set, makes systemd ignore `property`
  const char* unlimited;      // the text for "no limit"
  const char* suffix;         // what follows a number
  std::uint64_t initial;      // a new cgroup's number
  std::uint64_t (*to_kernel)(std::uint64_t planned, std::uint64_t page_bytes);

  // A planned value as the file will read back, so that comparing the two never finds drift that is not there.
  AttributeValue in_kernel_units(const AttributeValue& planned, std::uint64_t page_bytes) const;
  std::optional<AttributeValue> parse(std::string_view text) const;
  std::string format(const AttributeValue& value) const;
  bool holds_cpu_list() const { return controller == Controller::kCpuset; }
};

const AttributeFile& file_for(CgroupVersion version, Attribute attribute);
// Looks in both versions' rows. Null for a file that we do not set.
const AttributeFile* file_named(std::string_view name);

}  // namespace coreward
