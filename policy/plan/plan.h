#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/cgroup_name.h"
#include "policy/kind.h"
#include "policy/plan/baseline.h"
#include "policy/plan/cpu_pools.h"
#include "topology/base/diagnostic.h"
#include "topology/base/text.h"

namespace coreward {

// The parts of a node that go stale apart: the host's cgroups, the containers that we place, and the quiet CPUs
// together with the partitions.
enum class Part { kHost, kContainers, kQuiet };
using Parts = std::set<Part>;

// kPods is the cgroup above all pods, and kPod that of one. kContainer includes pause containers and CRI-O's conmon.
// kHost is a cgroup of the host that only gets a memory floor. kQos is that of all Burstable or all BestEffort pods.
enum class Role { kPods, kKubeReserved, kSystemReserved, kPinned, kHost, kQos, kPod, kContainer };

std::string_view name_of(Role role);
std::optional<Role> role_named(std::string_view name);
// The kubelet and the runtime create and remove such cgroups at any moment, so we never create one or miss one.
inline bool is_workload(Role role) { return role == Role::kPod || role == Role::kContainer; }
// Only placement sets values there.
inline bool is_placed(Role role) { return role == Role::kQos || is_workload(role); }

inline constexpr const char* kSystemSlice = "/system.slice";
inline constexpr const char* kInitScope = "/init.scope";

// The values of the kinds kCgroup and kTasks.
inline constexpr const char* kPresent = "present";
inline constexpr const char* kAbsent = "absent";
inline constexpr const char* kAllPinned = "all pinned";

// What one resource should be.
struct Desired {
  Resource resource;
  Value value{};
  std::string reason{};    // for people
  bool restoring = false;  // no rule wants the resource any more, so it leaves the undo log once it has this value

  bool from_kubelet = false;    // it would change with the kubelet's files
  bool pending = false;         // it is not to be written before the kubelet's next start
  std::optional<Value> next{};  // what that start will change it to
  bool yields = false;          // it gives way to a value that the administrator has set
  std::string held_because{};   // why writing it now could do harm, if it could

  // Our own earlier values. One of those is no drift, only out of date; and restoring writes over no other value.
  std::vector<Value> replaces{};

  // A rule for quiet CPUs derives the value from the present one, and so knows more.
  std::optional<Value> seen{};     // the present one; nothing if the resource is gone
  std::optional<Value> earlier{};  // the one to restore some day
  std::vector<Value> fallbacks{};  // to be tried in turn while the kernel has no free interrupt vector

  Kind kind() const { return resource.kind; }
  const CpuSet& cpus() const { return cpus_in(value); }
  bool is_due_now() const { return !restoring && !pending && held_because.empty(); }
};

// What is known of a cgroup beside its values.
struct Cgroup {
  Role role = Role::kPinned;
  CgroupName name{};
  bool kubelet_needs = false;       // the kubelet exits unless it exists with every controller
  std::set<Kind> kubelet_writes{};  // what the kubelet writes here at its start, whether or not we want it too
  // Of a pod or container, in thousandths of a CPU. The file cannot tell it once the runtime has lifted it for us.
  std::optional<std::int64_t> kubelet_quota{};
  std::string workload{};         // of a pod or container: "default/web" or "default/web/app", printable
  bool is_beside_daemon = false;  // it is confined by itself, since its parent has a pinned daemon's CPUs too
  bool is_ours = false;           // we created it
  bool stays_in_log = false;      // this plan may not restore its values, so the undo log keeps them

  bool comes_and_goes() const { return is_workload(role) || name.comes_and_goes(); }
  bool is_of_host() const { return role != Role::kPods && !is_placed(role); }
  bool operator==(const Cgroup&) const = default;
};

// A daemon of the host that keeps CPUs outside the reserved pool.
struct HostDaemon {
  std::string cgroup;
  CpuSet cpus{};         // none if it is left alone and has not pinned itself
  std::string reason{};  // for people
  bool is_left_alone = false;
  bool pins_itself = false;   // no file of its unit tells, so we have to remember it while it is stopped
  bool has_cpuset = false;    // its unit's files give it these CPUs by AllowedCPUs=
  bool has_run_long = false;  // we only remember these CPUs, and it has had the time to pin itself again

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

struct PlannedInterrupt {
  int number = 0;
  std::string name{};
  std::optional<CpuSet> wanted{};  // nothing if it is left alone
  std::string reason{};            // why it is
};

// What stays on quiet CPUs, and is no drift.
struct Unmoved {
  std::string reason;
  std::vector<std::string> names;

  // One line, with the first few names.
  std::string str() const;
};

// What the rules for quiet CPUs have found, beside the values that they want.
struct QuietCpus {
  bool is_enabled = false;  // otherwise they only restore
  CpuSet cpus{};
  CpuSet housekeeping{};
  bool owners_are_known = true;  // otherwise more CPUs may be exclusive than `cpus` has
  bool is_complete = true;       // all that they go by could be read
  std::set<Kind> left_alone{};   // neither set nor restored, because of a neighbour or of something unknown
  std::vector<PlannedInterrupt> interrupts{};
  std::vector<Unmoved> unmoved{};
  Diagnostics warnings{};

  std::string headline() const;
};

struct Plan {
  std::vector<Desired> desired;  // the host's, the containers', and then those for quiet CPUs
  Parts parts{Part::kHost};      // those that are to be compared and enforced

  std::vector<Cgroup> cgroups;        // the host's and the pods cgroup, in the order of Role, each path once
  std::vector<Cgroup> other_cgroups;  // those below the pods cgroup, and those that only the undo log knows
  std::optional<CgroupName> pods_cgroup;
  CgroupVersion version = CgroupVersion::kV2;
  Controllers controllers;  // those that the kernel offers
  CpuSet online;
  CpuPools pools;
  Allocatable allocatable;
  std::optional<QuietCpus> quiet;  // where they or partitions are on, or have something to restore
  std::vector<HostDaemon> daemons;
  std::vector<std::string> open_slices;  // a unit that starts in one of these has to be confined by itself
  Baseline baseline;                     // to give to the next plan
  bool restores_unlisted = true;         // a limit that we set earlier and no longer want may be put back
  bool restores_floors = true;           // the same for memory floors, which do not depend on the kubelet's settings
  bool kubelet_is_unknown = false;       // the node has one whose settings cannot be had, so `allocatable` is a guess
  bool has_static_policy = false;        // the kubelet sets the containers' cpusets
  bool spares_pids = false;              // the pods' pids limit is lower than the kubelet's, to leave the host some
  bool places_containers = false;
  bool makes_partitions = false;  // the settings and the kernel allow one for each exclusive container
  bool offers_isolated = false;   // only while it places
  Diagnostics warnings;

  // Of `cgroups`.
  const Cgroup* cgroup(std::string_view path) const;
  // What a rule wants, and so nothing that is being restored.
  const Desired* find(Kind kind, std::string_view subject) const;
  Desired* find(Kind kind, std::string_view subject);
  // The cpuset that a rule wants for the pods cgroup.
  std::optional<CpuSet> pods_cpuset() const;
  // The values of one cgroup's files that a rule wants.
  std::vector<const Desired*> values_of(std::string_view path) const;
  // Gives each of the values this cgroup as its subject.
  void add(Cgroup cgroup, std::vector<Desired> values);
  bool drop(Kind kind, const std::string& subject);
  // Those that have no value left, and that the kubelet does not need.
  void drop_unused_cgroups();

  const KindRow& row(const Desired& one) const { return row_of(one.kind(), version); }
  std::string text_of(const Desired& one) const { return row(one).format(one.value); }
  bool covers(Part part) const { return parts.contains(part); }
  bool keeps_cpus_quiet() const { return quiet && quiet->is_enabled; }
  bool ends_placement() const { return covers(Part::kHost) && restores_unlisted && !places_containers; }
};

}  // namespace coreward
