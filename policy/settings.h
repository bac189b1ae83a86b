#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/kind.h"
#include "policy/quantity.h"
#include "topology/base/spellings.h"
#include "topology/cpu_set.h"

namespace coreward {

// A value and where it came from, so that an error can name the file and the key.
template <class T>
struct Setting {
  T value{};
  // Printable. "/etc/coreward/coreward.toml:4: cpus.reserved", "/etc/default/kubelet: --reserved-cpus" or "default".
  std::string origin = "default";

  bool operator==(const Setting& other) const { return value == other.value; }
};

template <class T>
using MaybeSetting = std::optional<Setting<T>>;

enum class CgroupDriver { kSystemd, kCgroupfs };
constexpr std::string_view name_of(CgroupDriver driver) {
  return driver == CgroupDriver::kSystemd ? "systemd" : "cgroupfs";
}

// What is set aside for one kind of daemon. No amount is negative.
struct Amounts {
  MaybeSetting<Quantity> cpu;
  MaybeSetting<Quantity> memory;
  MaybeSetting<Quantity> pids;

  bool operator==(const Amounts&) const = default;
};

// What `enforceNodeAllocatable` makes the kubelet write to a reserved cgroup.
enum class Enforcement { kNone, kCompressible, kAll };

struct KubeletReservation {
  Amounts amounts;                   // as configured: `reservedSystemCPUs` has not replaced the CPU
  MaybeSetting<std::string> cgroup;  // as spelled; never empty
  Setting<Enforcement> enforcement{Enforcement::kNone};

  bool operator==(const KubeletReservation&) const = default;
};

// The hard eviction threshold `memory.available`. At most one part is not 0.
struct EvictionThreshold {
  Quantity bytes;
  float fraction = 0;  // of capacity; single precision, because the kubelet's rounding shows in allocatable

  bool operator==(const EvictionThreshold&) const = default;
};

inline const EvictionThreshold kDefaultEviction{Quantity::whole(100 << 20)};

// The kubelet's `cpuManagerPolicyOptions`.
struct CpuOptions {
  bool full_pcpus_only = false;
  bool distribute_across_numa = false;
  bool distribute_across_cores = false;
  bool align_by_uncore_cache = false;
  bool align_by_socket = false;
  bool strict_cpu_reservation = false;

  bool operator==(const CpuOptions&) const = default;
};

enum class TopologyPolicy { kNone, kBestEffort, kRestricted, kSingleNumaNode };
enum class TopologyScope { kContainer, kPod };

// The kubelet's `reservedMemory`: by NUMA node, then by resource, such as "memory" or "hugepages-1Gi".
using ReservedMemory = std::map<int, std::map<std::string, Quantity>>;

// The kubelet's configuration after its own precedence, defaults and checks.
struct KubeletSettings {
  Setting<bool> cgroups_per_qos{true};
  Setting<std::string> cgroup_root{"/"};
  MaybeSetting<CgroupDriver> driver;  // only if it is set: the default says nothing about the node
  Setting<bool> enforce_pods{true};
  KubeletReservation kube_reserved;
  KubeletReservation system_reserved;
  MaybeSetting<CpuSet> reserved_cpus;          // never empty
  Setting<EvictionThreshold> memory_eviction;  // what allocatable loses; 0 if it is off or ignored
  Setting<bool> static_policy{false};
  Setting<CpuOptions> cpu_options;
  Setting<TopologyPolicy> topology_policy{TopologyPolicy::kNone};
  Setting<TopologyScope> topology_scope{TopologyScope::kContainer};
  Setting<bool> static_memory_policy{false};
  Setting<ReservedMemory> reserved_memory;
  MaybeSetting<bool> fail_cgroup_v1;  // only if it is set: the default changed in 1.35

  bool operator==(const KubeletSettings&) const = default;
};

struct MemoryFloor {
  std::optional<Quantity> fixed{};  // nothing for "auto", and 0 for none

  bool operator==(const MemoryFloor&) const = default;
};

// `[system_reserved]` or `[kube_reserved]`.
struct OwnReservation {
  Amounts amounts;
  MaybeSetting<std::string> cgroup;      // as spelled; never empty
  MaybeSetting<std::set<Kind>> enforce;  // "cpuset" is kCpus, "cpu" is kCpuWeight; never kMems
  MaybeSetting<MemoryFloor> memory_min{};

  bool operator==(const OwnReservation&) const = default;
};

// Where a container finds its CPUs when an earlier one of its pod has left some idle.
enum class InitCpus { kRepack, kReuseFirst };

// Whether a container may get CPUs away from the NUMA nodes of its devices and its memory.
enum class Alignment { kPreferred, kRequired };

// `[pods]`.
struct PodSettings {
  MaybeSetting<bool> placement;
  MaybeSetting<std::vector<std::string>> infra_namespaces;
  MaybeSetting<std::vector<std::string>> infra_labels;           // each "key=value"
  MaybeSetting<std::vector<std::string>> management_namespaces;  // one may end in "*"
  MaybeSetting<InitCpus> init_cpus;
  MaybeSetting<CpuOptions> options;
  MaybeSetting<Alignment> align;
  MaybeSetting<bool> keep_exclusive;
  MaybeSetting<bool> partition;

  bool places() const { return placement && placement->value; }
  bool keeps_exclusive() const { return !keep_exclusive || keep_exclusive->value; }
  bool wants_partitions() const { return !partition || partition->value; }
  bool operator==(const PodSettings&) const = default;
};

// `[isolated]`.
struct IsolatedSettings {
  MaybeSetting<bool> offer;
  MaybeSetting<std::string> resource;
  MaybeSetting<bool> exclusive;

  bool offers() const { return offer && offer->value; }
  bool is_exclusive() const { return exclusive && exclusive->value; }
  // The default is StarlingX's, so that its manifests run unchanged.
  std::string resource_name() const { return resource ? resource->value : "windriver.com/isolcpus"; }
  bool operator==(const IsolatedSettings&) const = default;
};

// What can be kept off quiet CPUs, or tuned for them. The last two are asked for by pods.
enum class QuietItem {
  kInterrupts,
  kWorkqueues,
  kKernelThreads,
  kRps,
  kWatchdog,
  kVmstat,
  kTimers,
  kNeighbourProbes,
  kLatency,
  kGovernor
};

inline constexpr Spellings<QuietItem, 8> kMoveNames{{{"interrupts", QuietItem::kInterrupts},
                                                     {"workqueues", QuietItem::kWorkqueues},
                                                     {"kernel-threads", QuietItem::kKernelThreads},
                                                     {"rps", QuietItem::kRps},
                                                     {"watchdog", QuietItem::kWatchdog},
                                                     {"vmstat", QuietItem::kVmstat},
                                                     {"timers", QuietItem::kTimers},
                                                     {"neighbour-probes", QuietItem::kNeighbourProbes}}};

enum class Housekeeping { kAuto, kReserved };

// `[quiet]`.
struct QuietSettings {
  MaybeSetting<bool> enable;
  MaybeSetting<std::set<QuietItem>> move;
  MaybeSetting<Housekeeping> housekeeping;
  MaybeSetting<std::vector<std::string>> keep_interrupts;    // patterns, as in a shell
  MaybeSetting<std::vector<std::string>> tuning_namespaces;  // one may end in "*"

  bool is_enabled() const { return enable && enable->value; }
  bool moves(QuietItem item) const { return move ? move->value.contains(item) : item < QuietItem::kLatency; }
  bool allows_tuning() const { return is_enabled() && tuning_namespaces && !tuning_namespaces->value.empty(); }
  bool operator==(const QuietSettings&) const = default;
};

enum class Mode { kEnforce, kObserve };

inline constexpr const char* kDefaultMetricsFile = "/run/coreward/coreward.prom";

// Our TOML. What is not set is absent, because most defaults depend on the node.
struct OwnSettings {
  Setting<Mode> mode{Mode::kEnforce};
  MaybeSetting<std::string> kubelet_config;
  MaybeSetting<CpuSet> reserved_cpus;  // an empty set means "no reserved pool"
  MaybeSetting<int> reserved_count;    // from 1; never together with `reserved_cpus`
  MaybeSetting<bool> reserved_spread;
  MaybeSetting<CgroupDriver> driver;  // absent for "auto"
  MaybeSetting<std::vector<std::string>> also_pin;
  MaybeSetting<std::vector<std::string>> leave_alone;  // units, as patterns of a shell
  OwnReservation kube_reserved;
  OwnReservation system_reserved;
  PodSettings pods;
  IsolatedSettings isolated;
  QuietSettings quiet;
  MaybeSetting<std::string> metrics_file;  // empty for none
  MaybeSetting<std::string> pod_resources_socket;
  MaybeSetting<std::vector<std::string>> ignored_findings;

  // Whether it says how to divide the node, rather than only where to look or how to write.
  bool divides_node() const {
    return reserved_cpus || reserved_count || pods.places() || kube_reserved != OwnReservation{} ||
           system_reserved != OwnReservation{};
  }
};

struct Settings {
  OwnSettings own;
  std::optional<KubeletSettings> kubelet;  // absent on a node with no kubelet configuration
  MaybeSetting<CpuSet> openshift_cpus{};   // from OpenShift's workload pinning file; never empty
  // That file exists, so the kubelet keeps its reserved CPUs for the management pods, and out of its default set.
  bool workload_partitioning = false;
  // Why `kubelet` is absent although this node has a kubelet. What that kubelet owns is then left alone.
  std::optional<std::string> unknown_kubelet{};
  CpuSet crio_cpus{};  // where CRI-O's workloads and infra_ctr_cpuset put containers

  std::string cgroup_root() const { return kubelet ? kubelet->cgroup_root.value : "/"; }
  // By which containers are placed.
  CpuOptions cpu_options() const {
    return own.pods.options ? own.pods.options->value : kubelet ? kubelet->cpu_options.value : CpuOptions();
  }
  // The stricter topology policies reject a pod rather than put it away from its devices, so placement does the same.
  Alignment alignment() const {
    if (own.pods.align) return own.pods.align->value;
    const bool is_strict = kubelet && kubelet->topology_policy.value >= TopologyPolicy::kRestricted;
    return is_strict ? Alignment::kRequired : Alignment::kPreferred;
  }
};

// One run of the kubelet. Process ids are reused; with the start time they are not.
struct KubeletRun {
  int pid = 0;
  std::uint64_t start_ticks = 0;

  bool operator==(const KubeletRun&) const = default;
};

}  // namespace coreward
