#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/commands/describe.h"
#include "agent/commands/migrate/migrate.h"
#include "agent/commands/render/render.h"
#include "agent/diagnose/checks/doctor.h"
#include "agent/diagnose/explain/explain.h"
#include "agent/diagnose/usage/usage.h"
#include "agent/inputs/node/node_status.h"
#include "agent/inputs/node/read_inputs.h"
#include "agent/state/placement_file.h"
#include "policy/plan/diff.h"
#include "policy/plan/unknown.h"
#include "policy/simulation/simulation.h"
#include "topology/devices.h"

// What each command has to say, and its two renderings.
namespace coreward {

struct TopologyReport {
  const Machine& machine;
  Pools pools;
  Result<std::vector<PciDevice>> devices;
  std::map<int, Result<std::vector<HugePagePool>>> huge_pages{};  // by NUMA node
};

struct ConfigReport {
  std::vector<ConfigEntry> entries;
  Diagnostics warnings;
};

struct PlanReport {
  const Node& node;
  const Decision& decision;
  Diagnostics warnings;
  Changes quiet_changes{};
  std::optional<Moves> moves{};  // nothing if they are unknown
};

// A container that we place, or one that the static policy has pinned.
struct ShownContainer {
  std::string namespace_name;  // under the static policy the names are empty if no log file tells them
  std::string pod;
  std::string name;
  std::string id;
  Pool pool = Pool::kExclusive;
  CpuSet cpus{};
  std::optional<std::int64_t> request_milli{};
  const char* guarded_by = nullptr;
};

struct StatusReport : NodeStatus {
  const Node& node;
  std::vector<ShownContainer> containers{};
};

struct UsageReport {
  NodeUsage usage;
  Result<std::vector<PodUsage>> pods;
  Diagnostics warnings;

  Figures recommended() const { return recommend_reservation(highest_use(usage.host)); }
};

// Of apply and revert.
struct ChangeReport {
  bool dry_run = false;
  Changes items;
  Diagnostics warnings;
  std::string if_none;                   // what to tell a person when nothing differs
  std::optional<Moves> moves = Moves();  // of a dry run; nothing if they are unknown
  Moves waits_for{};
  std::vector<HostDaemon> daemons{};  // of a dry run
};

struct SnapshotReport {
  std::string file;
  std::size_t entries = 0;
  std::size_t bytes = 0;
};

inline constexpr const char* kNothingConfigured =
    "Nothing to enforce: no kubelet configuration was found, and /etc/coreward/coreward.toml reserves nothing.";

std::string as_text(const TopologyReport& report);
std::string as_text(const ConfigReport& report);
std::string as_text(const PlanReport& report);
std::string as_text(const StatusReport& report);
std::string as_text(const UsageReport& report);
std::string as_text(const ChangeReport& report);
std::string as_text(const std::vector<ShownContainer>& containers);
std::string as_text(const Placement& state);
// Empty if there is nothing to tell.
std::string as_text(const Moves& moves, const Moves& waits_for);
std::string steps_as_text(const std::vector<std::string>& steps);
std::string as_text(const MigrationReport& report);
std::string as_text(const Simulation& simulation);
std::string as_text(const Diagnosis& diagnosis);
std::string as_text(const Explanation& explanation);
std::string as_text(const SnapshotReport& report);
inline std::string as_text(const Rendering& rendering) { return rendering.text; }

std::string as_json(const TopologyReport& report);
std::string as_json(const ConfigReport& report);
std::string as_json(const PlanReport& report);
std::string as_json(const StatusReport& report);
std::string as_json(const UsageReport& report);
std::string as_json(const ChangeReport& report);
std::string as_json(const Simulation& simulation);
std::string as_json(const MigrationReport& report);
std::string as_json(const Diagnosis& diagnosis);
std::string as_json(const Explanation& explanation);
std::string as_json(const SnapshotReport& report);
std::string as_json(const Rendering& rendering);

std::string as_prometheus(const Diagnosis& diagnosis);

}  // namespace coreward
