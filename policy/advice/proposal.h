#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/advice/sizing.h"
#include "policy/advice/usage.h"
#include "policy/plan/admission.h"
#include "policy/settings.h"
#include "topology/base/diagnostic.h"

// The settings that `coreward init` proposes for a node.
namespace coreward {

// What the operator wants, by an option or by another tool's file.
struct Intent {
  bool low_latency = false;
  std::optional<Sized<CpuSet>> reserved{};
  CpuSet tickless{};                                      // to boot without ticks, and with load balancing
  CpuSet unbalanced{};                                    // to boot with isolcpus=domain
  std::optional<std::string> housekeeping_is_reserved{};  // why
  std::map<QuietItem, std::string> left_to{};  // the other programs that move the kernel's work here, and stay
  std::optional<TopologyPolicy> topology_policy{};
  std::optional<Sized<std::vector<std::string>>> cpu_options{};
  std::optional<std::string> pinned_by_another{};  // why containers are not to be placed
  MaybeSetting<Quantity> system_memory{};
  MaybeSetting<Quantity> kube_memory{};
  std::optional<int> max_pods{};
  CpuSet of_daemons{};                          // those that daemons of the host are pinned to
  std::optional<Headroom> headroom{};           // what the running pods leave of allocatable, if there are any
  NodeUsage usage{};                            // as far as it could be measured
  Peaks peaks{};                                // as the service has kept them
  bool has_floors = true;                       // the cgroups have memory.min
  std::vector<std::string> not_carried_over{};  // each names a setting, and why
};

// The CPUs that the kernel's boot arguments keep free of its work.
struct BootCpus {
  CpuSet cpus;
  bool keeps_load_balancing = false;
};

struct Proposal {
  struct Entry {
    std::string key;
    std::string value;  // as TOML; empty where the key is left unset on purpose
    std::string reason;
  };

  std::vector<std::string> notes;  // what holds for all entries
  std::vector<Entry> entries;
  std::vector<std::string> not_carried_over;
  std::optional<BootCpus> boot_cpus;
  Diagnostics warnings;
};

// Our own part of `settings` is ignored, since the proposal replaces it.
Proposal propose(const Machine& machine, const Settings& settings, int max_pods, const Intent& intent);

}  // namespace coreward
