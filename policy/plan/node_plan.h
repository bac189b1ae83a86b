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
#include "policy/tunable.h"
#include "topology/base/diagnostic.h"
#include "topology/base/text.h"

namespace coreward {

// kPods is the cgroup above all pods, and kPod that of one. kContainer includes pause containers and CRI-O's conmon.
enum class Role { kPods, kKubeReserved, kSystemReserved, kPinned, kPod, kContainer };

std::string_view name_of(Role role);
std::optional<Role> role_named(std::string_view name);
// The kubelet and the runtime create and remove such cgroups at any moment, so we never create one or miss one.
inline bool is_workload(Role role) { return role == Role::kPod || role == Role::kContainer; }

// What one attribute of one cgroup should be.
struct WantedValue {
  Attribute attribute = Attribute::kCpus;
  AttributeValue value;
  std::string reason{};                  // for people
  bool from_kubelet = false;             // it would change with the kubelet's files
  bool pending = false;                  // not to be written before the kubelet's next start
  std::optional<AttributeValue> next{};  // what that start will change it to
  bool yields = false;                   // it gives way to a value that the administrator has set
  bool restoring = false;                // the plan no longer sets this attribute, so the value is the earlier one
  std::string held_because{};            // why writing it now could do harm, if it could
  const AttributeFile* file = nullptr;   // set in a finished plan, whose values are in that file's units

  std::string text() const { return file->format(value); }
};

// For a value that is already in the file's units.
WantedValue wanted_in(const AttributeFile& file, AttributeValue value, std::string reason = "");

struct CgroupPlan {
  Role role = Role::kPinned;
  CgroupName name{};
  std::vector<WantedValue> wants{};
  // The kubelet exits unless this cgroup exists with every controller.
  bool kubelet_needs = false;
  // What the kubelet writes here at its start, whether or not we want it too.
  std::set<Attribute> kubelet_writes{};
  // Of a pod or container, in thousandths of a CPU. The file cannot tell it once the runtime has lifted it for us.
  std::optional<std::int64_t> kubelet_quota{};
  std::string workload{};         // of a pod or container: "default/web" or "default/web/app", printable
  bool is_beside_daemon = false;  // it is confined by itself, since its parent has a pinned daemon's CPUs too
  // On v1: the pinned daemons' cgroups. Their threads are not moved into this one's cpuset.
  std::vector<std::string> spared{};
  // These three come from the record; see `with_undo`.
  bool is_ours = false;        // we created it
  bool is_superseded = false;  // it is a pods cgroup of ours, and the kubelet uses the other driver's
  bool is_left_alone = false;  // it stays in the record, untouched, for as long as it exists

  const WantedValue* find(Attribute attribute) const;
  // False if earlier values are only being restored. Such a cgroup is never created.
  bool is_planned() const;
  bool comes_and_goes() const { return is_workload(role) || name.comes_and_goes(); }
  // Whether the host's processes in it belong on its CPUs now.
  bool pins_host() const;
};

// What one tunable should be. The rules read each before they choose its value, so it comes with what they saw.
struct WantedTunable {
  TunableId id;
  std::string value{};
  std::string actual{};
  std::string earlier{};                 // to be recorded, and restored one day
  std::string reason{};                  // for people
  std::vector<std::string> fallbacks{};  // to be tried in turn while the kernel has no free interrupt vector
  bool restoring = false;                // it leaves the record once `value` is in place
};

// A daemon of the host that keeps CPUs outside the reserved pool.
struct HostDaemon {
  std::string cgroup;
  CpuSet cpus{};         // none if it is left alone and has not pinned itself
  std::string reason{};  // for people
  bool is_left_alone = false;
  bool pins_itself = false;  // no file of its unit tells, so we have to remember it while it is stopped
  bool has_cpuset = false;   // its unit's files give it these CPUs by AllowedCPUs=

  std::string name() const { return printable(file_name_of(cgroup)); }
  bool operator==(const HostDaemon&) const = default;
};

// What the scheduler will see.
struct Allocatable {
  std::int64_t cpu_milli = 0;
  std::optional<std::int64_t> memory_bytes;
  std::string cpu_why;
  std::string memory_why;
};

struct NodePlan {
  CgroupVersion version = CgroupVersion::kV2;
  CpuPools pools;
  Allocatable allocatable;
  std::vector<CgroupPlan> cgroups;        // in the order of Role, each path once
  std::optional<CgroupName> pods_cgroup;  // if it is among them
  std::vector<WantedTunable> tunables;    // in the order of writing; only in a plan for quiet CPUs
  std::vector<HostDaemon> daemons;
  std::vector<std::string> open_slices;  // a unit that starts in one of these has to be confined by itself
  Baseline baseline;                     // to give to the next plan
  // Whether a limit that we set earlier and no longer want may be put back.
  bool restores_unlisted = true;
  bool kubelet_is_unknown = false;  // the node has one whose settings cannot be had, so `allocatable` is a guess
  bool has_static_policy = false;   // the kubelet sets the containers' cpusets
  bool places_containers = false;
  bool lists_containers = false;  // it comes from `plan_containers`
  bool offers_isolated = false;   // only while it places
  Diagnostics warnings;

  const CgroupPlan* find(std::string_view path) const;
  bool ends_placement() const { return restores_unlisted && !places_containers; }
};

}  // namespace coreward
