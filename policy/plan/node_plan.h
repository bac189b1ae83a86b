#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/attribute.h"
#include "policy/cgroup_name.h"
#include "policy/plan/baseline.h"
#include "policy/plan/cpu_pools.h"
#include "topology/base/warning.h"

namespace coreward {

enum class Role { kPods, kKubeReserved, kSystemReserved, kPinned };

std::string_view name_of(Role role);

// One limit's wanted value.
struct WantedValue {
  Attribute attribute = Attribute::kCpus;
  AttributeValue value;
  std::string reason;                    // the arithmetic, for people
  bool from_kubelet = false;             // it would change with the kubelet's files
  bool pending = false;                  // not to be written before the kubelet's next start
  std::optional<AttributeValue> next{};  // what that start will change it to
  bool yields = false;                   // it gives way to a value that somebody else has set
};

struct CgroupPlan {
  Role role = Role::kPinned;
  CgroupName name;
  std::vector<WantedValue> wants;
  // The kubelet exits unless this cgroup exists with every controller.
  bool kubelet_needs = false;
  // What the kubelet writes here at its start, whether or not we want it too.
  std::set<Attribute> kubelet_writes;

  const WantedValue* find(Attribute limit) const;
};

// What the scheduler will see.
struct Allocatable {
  std::int64_t cpu_milli = 0;
  std::optional<std::int64_t> memory_bytes;
  std::string cpu_why;
  std::string memory_why;
};

struct NodePlan {
  CpuPools pools;
  Allocatable allocatable;
  std::vector<CgroupPlan> cgroups;  // in the order of Role, each path once
  Baseline baseline;                // to give to the next plan
  // Whether a limit that we set earlier and no longer want may be put back.
  bool complete = true;
  bool kubelet_is_unknown = false;  // the node has one whose settings cannot be had, so `allocatable` is a guess
  bool places_containers = false;
  bool offers_isolated = false;  // only while it places
  Warnings warnings;

  const CgroupPlan* find(std::string_view path) const;
  bool ends_placement() const { return complete && !places_containers; }
};

}  // namespace coreward
