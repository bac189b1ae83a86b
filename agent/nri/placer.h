#pragma once

#include <chrono>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "agent/inputs/kubelet/device_checkpoint.h"
#include "agent/nri/runtime.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/hierarchy.h"
#include "policy/plan/container_plan.h"
#include "policy/quiet/tuning.h"

namespace coreward {

namespace handover {
class Placer;
}

struct PlacerSettings {
  PlacementRules rules;
  PodSettings pods;
  CgroupName pods_cgroup;
  std::optional<std::string> isolated_resource{};  // while isolated CPUs are offered
  QuietSettings quiet{};
  bool only_listens = false;  // beside the static policy, for the pods' annotations
  Root root{};                // where the devices and their checkpoint are read
  bool makes_partitions = false;
};

// What the placer asks the kernel about a pod's or container's cgroup, since a runtime may tell of an exit late or
// never.
struct CgroupProbe {
  std::function<bool(const std::string&)> exists;
  std::function<std::optional<std::size_t>(const std::string&)> thread_count;  // see `count_threads`
  std::function<std::optional<std::int64_t>(const std::string&)> quota;        // in thousandths of a CPU
  std::function<std::optional<CpuSet>(const std::string&)> effective_cpus;
  std::function<std::optional<CpuSet>(const std::string&)> partitioned_cpus;  // see `read_partitioned_cpus`
  std::function<std::optional<CpuSet>(const std::string&)> v1_cpus = [](const std::string&) { return std::nullopt; };
};
CgroupProbe make_cgroup_probe(const Root& root, const Hierarchy& hierarchy);

// What the placer leaves to a thread that may wait.
struct PlacerReport {
  std::optional<Placement> state{};
  std::uint64_t generation = 0;
  bool is_synchronized = false;  // else the state is only what an earlier run saved
  bool needs_audit = false;      // a cgroup has to change now, and no reply can carry that
  Diagnostics log{};
  Tuning tuning{};
  AnnotationsByPod annotations{};
  std::uint64_t quiet_starts = 0;  // see `Placer::quiet_starts`
};

// Turns a runtime's events into the ledger's, and the ledger's assignments into replies. It writes nothing. Every
// handler can be called twice, or about something unknown.
class Placer {
 public:
  // A container that CRI-O has not made by then is taken to have failed. If it does start, it is adopted.
  static constexpr std::chrono::seconds kCreationPatience{5};

  struct Creation {
    std::optional<Assignment> own;
    Assignments others;
  };

  // `remembered` is what an earlier run saved. It is used at the first synchronization, as far as it is still true.
  Placer(PlacerSettings settings, CgroupProbe cgroups, Placement remembered);

  void reconfigure(PlacerSettings settings);

  // All that it remembers, for the next service. A new member that outlasts a report belongs in handover.proto too.
  Result<std::string> hand_over() const;
  // For a new placer, in place of `synchronize`. Its own settings hold. A failure changes nothing.
  Result<void> take_over(const std::string& memory);

  // Starts afresh from the runtime's list of all that it runs.
  Assignments synchronize(const std::vector<Sandbox>& sandboxes, const std::vector<RuntimeContainer>& containers);
  void run_sandbox(const Sandbox& sandbox);
  void resize_sandbox(const std::string& sandbox_id, std::int64_t limit_milli, std::int64_t overhead_milli);
  void stop_sandbox(const std::string& sandbox_id);
  // Shared containers lose the new exclusive CPUs in the same reply that creates the container.
  Granted<Creation> create(const Sandbox& sandbox, const RuntimeContainer& container);
  void start(const Sandbox& sandbox, const RuntimeContainer& container);
  // `wanted` has only the resources that the kubelet asks for.
  Granted<Assignments> update(const std::string& container_id, const RuntimeContainer& wanted);
  void forget(const std::string& container_id);
  // The containers whose CPUs differ from those last sent to the runtime. The caller sends these.
  Assignments pending();
  // Asks the kernel which containers and pods are gone. The others may have drifted, so an audit follows.
  void sweep(std::chrono::steady_clock::time_point now = std::chrono::steady_clock::now());
  // Whether the events since the last call may be followed by a change that the runtime does not report.
  bool take_sweep_request() { return std::exchange(needs_sweep_, false) || !ledger_.stranded().empty(); }

  void log(Diagnostic entry) { log_.push_back(std::move(entry)); }
  bool only_listens() const { return only_listens_; }
  void request_audit() { needs_audit_ = true; }
  bool needs_audit() const { return needs_audit_; }
  // It grows with each reply that changes who runs where.
  std::uint64_t generation() const { return generation_; }
  // It grows with each start of a container whose CPUs are to be quiet, or a partition, by then.
  std::uint64_t quiet_starts() const { return quiet_starts_; }
  void set_runtime(std::string_view name) { runtime_is_crio_ = name == "cri-o"; }
  Placement state() const;
  PlacerReport take_report();

 private:
  struct PodEntry {
    std::string sandbox_id;
    PodFacts facts;
    PodMarks marks;
    std::optional<std::string> cgroup;
    std::optional<std::string> pause;
    std::optional<std::int64_t> quota;
    bool has_runtime_class = false;
  };
  struct ContainerEntry {
    CpuSet last_sent_cpus;      // empty if the cgroup may have been written since
    bool quota_is_set = false;  // the runtime has not been told to lift it
    bool only_shares = false;   // known to run on the shared CPUs, whatever happens to other containers
    bool started = false;
    bool was_placed_late = false;
    CpuSet logged_cpus{};               // its own, as the journal last gave them
    std::optional<std::int64_t> quota;  // the kubelet's
    std::string uid;
    std::string sandbox_id;
    std::optional<std::string> cgroup;
    CpuSet created_with{};
    std::chrono::steady_clock::time_point known_since = std::chrono::steady_clock::now();
  };

  struct RefusalEntry {
    RefusedContainer container;
    // The kubelet retries a resize until that is taken back, which it does not tell us.
    std::optional<std::chrono::steady_clock::time_point> forgotten_at;
  };

  bool is_disabled() const { return only_listens_ || !disabled_reason_.empty(); }
  void follow_settings(PlacementRules rules);
  Result<void> restore(const handover::Placer& stored);
  TuningRequest request_of(const PodEntry& pod, const std::string& container) const;
  Tuning tuning() const;
  AnnotationsByPod annotations() const;
  std::optional<std::string> cgroup_path(std::string_view spelled) const;
  PodEntry& enter(const Sandbox& sandbox);
  ContainerFacts facts_of(const PodFacts& pod, const RuntimeContainer& container) const;
  void refresh_devices();
  bool stays_exclusive(const Ledger::Pod* pod) const;
  tl::unexpected<Refusal> refuse(const PodFacts& pod, const std::string& container, bool is_resize,
                                 const Refusal& refusal);
  void log_moves();
  ContainerEntry entry_for(const PodEntry& pod, const RuntimeContainer& container) const;
  void log_container(const PodFacts& pod, const std::string& container, Diagnostic entry);
  bool detect_other_placer(const PodMarks& pod, const RuntimeContainer& container);
  void remove_pod(const std::string& uid);

  // These are in placer_recovery.cpp, with `synchronize` and `sweep`.
  void adopt(const PodEntry& pod, const RuntimeContainer& container, const Placement& remembered);
  void count_late_placement(const PodFacts& pod, const std::string& container, bool is_first_start);
  void forget_exited(const std::string& uid, const RuntimeContainer* successor = nullptr);
  bool seems_to_inherit(const PodEntry& pod, const RuntimeContainer& container) const;
  void forget_failed_creations(std::chrono::steady_clock::time_point now);
  void refresh_partitions();
  bool is_alive(const Sandbox& sandbox) const;
  bool works_in_its_sandbox(const PodEntry& pod) const;

  PodSettings settings_;
  CgroupName pods_cgroup_;
  std::optional<std::string> isolated_resource_;
  Root root_;
  CachedDeviceCheckpoint devices_;
  QuietSettings quiet_;
  bool only_listens_;
  bool makes_partitions_;
  CgroupProbe cgroups_;
  Ledger ledger_;
  std::optional<Placement> remembered_;
  std::map<std::string, PodEntry> pods_;                        // by uid
  std::unordered_map<std::string, ContainerEntry> containers_;  // by id
  std::string disabled_reason_;
  std::string devices_error_;
  std::map<std::pair<std::string, std::string>, RefusalEntry> refusals_;  // by uid and container name
  Diagnostics log_;
  bool needs_audit_ = false;
  bool needs_sweep_ = false;
  bool runtime_is_crio_ = false;
  std::uint64_t quiet_starts_ = 0;
  std::uint64_t generation_ = 0;
  std::uint64_t unplaced_ = 0;
  std::int64_t last_unplaced_at_ = 0;
  std::uint64_t refused_ = 0;
};

}  // namespace coreward
