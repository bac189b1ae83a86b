#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/kubelet/device_grants.h"
#include "agent/nri/runtime.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/container_cgroups.h"
#include "policy/placement/ledger.h"

namespace coreward {

struct PlacerSettings {
  PlacementRules rules;
  PodSettings pods;
  CgroupName pods_cgroup;
  std::optional<DeviceGrants> grants{};  // while isolated CPUs are offered
};

// Turns a runtime's events into the ledger's, and the ledger's assignments into replies. Every handler can be called
// twice, or about something unknown. A reply holds the containers whose CPUs the runtime has not been told yet.
class Placer {
 public:
  struct Creation {
    std::optional<Assignment> own;
    Assignments others;
  };

  // `remembered` is what an earlier run saved. It is used at the first synchronization, as far as it is still true.
  Placer(PlacerSettings settings, ContainerCgroups& cgroups, PlacementState remembered);

  void reconfigure(PlacerSettings settings);

  // The runtime's whole truth.
  Assignments synchronize(const std::vector<Sandbox>& sandboxes, const std::vector<RuntimeContainer>& containers);
  void run_sandbox(const Sandbox& sandbox);
  void stop_sandbox(const std::string& sandbox_id);
  Granted<Creation> create(const Sandbox& sandbox, const RuntimeContainer& container);
  // The container's cgroup exists, and its first instruction has not run.
  void start(const Sandbox& sandbox, const RuntimeContainer& container);
  // `wanted` has only the resources that the kubelet asks for.
  Granted<Assignments> update(const std::string& container_id, const RuntimeContainer& wanted);
  void forget(const std::string& container_id);
  Assignments pending();

  // Whether CPUs have moved with no reply to carry that, so that `audit` is due now.
  bool is_behind() const { return behind_; }
  // Compares the kernel with the ledger, and writes what differs. False if it ran out of time and has more to do.
  bool audit(std::chrono::milliseconds budget);
  // Asks the kernel which containers and pods are gone, since a runtime may say so late or never.
  void sweep();

  bool is_disabled() const { return !disabled_reason_.empty(); }
  PlacementState state() const;
  // The pods' quota files that must stay unlimited.
  std::set<std::string> quota_files() const;

 private:
  struct PodEntry {
    std::string sandbox_id;
    PodFacts facts;
    PodMarks marks;
    std::optional<CgroupName> cgroup;
    std::optional<CgroupName> pause;
    std::optional<std::int64_t> quota;
  };
  struct ContainerEntry {
    std::string uid;
    std::optional<CgroupName> cgroup;
    bool started = false;
    CpuSet told;                        // what the runtime last wrote; empty if somebody has written since
    std::optional<std::int64_t> quota;  // the runtime's, until it is told to lift it
    bool is_ours = true;
    std::string sandbox_id;
  };

  PodEntry& enter(const Sandbox& sandbox);
  ContainerFacts facts_of(const PodFacts& pod, const RuntimeContainer& container) const;
  void refresh_grants();
  ContainerEntry entry_for(const PodEntry& pod, const RuntimeContainer& container) const;
  void adopt(const PodEntry& pod, const RuntimeContainer& container, const Ledger::Pods& remembered);
  bool is_listed_with_old_size(const ContainerEntry& entry, std::int64_t listed, std::int64_t remembered) const;
  void recall_lifted_quotas();
  bool works_in_its_sandbox(const PodEntry& pod) const;
  CpuSet cpus_for_sandbox(const PodEntry& pod) const;
  const CpuSet& cpus_for_helpers() const;
  void remove_pod(const std::string& uid);
  void forget_exited(const std::string& uid, const RuntimeContainer* successor = nullptr);
  bool detect_other_placer(const PodMarks& pod, const RuntimeContainer& container);
  bool lift_in_reply(ContainerEntry& entry);
  // Whether it had to write.
  bool ensure_cpus(const std::optional<CgroupName>& cgroup, const CpuSet& cpus);
  void ensure_quota(const std::optional<CgroupName>& cgroup, bool is_lifted);
  void ensure_pod(const PodEntry& pod);
  void complain(const Result<void>& outcome);

  PodSettings settings_;
  CgroupName pods_cgroup_;
  std::optional<DeviceGrants> grants_;
  ContainerCgroups& cgroups_;
  Ledger ledger_;
  std::optional<PlacementState> remembered_;
  std::map<std::string, PodEntry> pods_;              // by uid
  std::map<std::string, ContainerEntry> containers_;  // by id
  LiftedQuotas lifted_;
  std::string disabled_reason_;
  std::string last_complaint_;
  std::string audited_up_to_;
  bool behind_ = false;
  std::uint64_t unplaced_ = 0;
  std::uint64_t refused_ = 0;
};

}  // namespace coreward
