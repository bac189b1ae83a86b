#include "agent/inputs/node/node.h"

#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/inputs/node/host_units.h"
#include "agent/inputs/node/migrated_kubelet.h"
#include "agent/state/baseline_file.h"
#include "agent/state/migration_file.h"
#include "agent/state/usable_record.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/record_file.h"
#include "policy/plan/unknown.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

// Those that running containers have for themselves. During a migration only its file knows them.
CpuSet cpus_of_containers(const Node& node, const NodeEvidence& evidence) {
  CpuSet cpus;
  const Placement placement = evidence.placement().value_or(std::nullopt).value_or(Placement());
  for (const auto& [uid, pod] : placement.pods) {
    for (const auto& [id, container] : pod.running) cpus |= pod.held | container.own();
  }
  const Migration migration = load_migration(node.root).value_or(std::nullopt).value_or(Migration());
  for (const Migration::Container& container : migration.containers) {
    if (container.has_own_cpus) cpus |= container.cpus;
  }
  return cpus;
}

}  // namespace

Node node_without_settings(const Root& root) {
  Node node;
  node.root = root;
  node.hierarchy = Hierarchy::detect(root);
  return node;
}

Result<Node> read_node(const Root& root, const ConfigOverrides& overrides) {
  Node node = node_without_settings(root);
  node.config = TRY(load_config(root, overrides));
  node.machine = TRY(read_machine(root));
  return node;
}

bool systemd_is_init(const Root& root) {
  if (root.exists("/run/systemd/system")) return true;
  return !root.is_live() && root.attribute("/proc/1/comm").value_or("systemd") == "systemd";
}

NodeEvidence evidence_of(const Node& node) {
  const Config& config = node.config;
  const bool runtime_names_driver = config.runtime_driver && !is_assumed(*config.runtime_driver);
  NodeEvidence evidence{.mounted_version = node.hierarchy.version(),
                        .systemd_is_init = systemd_is_init(node.root),
                        .runtime_driver = runtime_names_driver ? config.runtime_driver : std::nullopt,
                        .runtime_tells_kubelet = runtime_names_driver && !is_kept_from_kubelet(*config.runtime_driver),
                        .kubelet = config.kubelet_run,
                        .kubelet_may_be_hidden = !config.kubelet_run && tells_of_unknown(config.warnings),
                        .kubelet_files = config.kubelet_files,
                        .is_from_process = config.is_from_process,
                        .essentials_only = node.essentials_only,
                        .is_service = node.own_placement != nullptr};
  evidence.changed_file = [&] {
    return config.is_saved ? config.saved_change
                           : changed_since_start(node.root, *config.kubelet_run, config.kubelet_files);
  };
  evidence.may_run_static_policy = [&] {
    const Result<std::optional<CpuManagerState>> state = read_cpu_manager_state(node.root, config.cpu_state_file());
    return !state || (*state && ((*state)->is_static() || (*state)->policy.empty()));
  };
  evidence.saved_policy_is_static = [&] {
    const std::optional<CpuManagerState> state =
        read_cpu_manager_state(node.root, config.cpu_state_file()).value_or(std::nullopt);
    return state && !state->damage ? std::optional(state->is_static()) : std::nullopt;
  };
  evidence.has_qos_children = [&](const CgroupName& pods) { return has_qos_children(node.root, node.hierarchy, pods); };
  evidence.read = [&](const std::string& cgroup, const AttributeFile& file) {
    return CgroupFiles{node.root, node.hierarchy, cgroup}.text(file.controller, file.name);
  };
  evidence.record = [&] { return load_record(node.root); };
  evidence.placement = [&]() -> Result<std::optional<Placement>> {
    if (node.own_placement != nullptr && *node.own_placement) return placed_containers_in(*node.own_placement);
    return load_placed_containers(node.root);
  };
  return evidence;
}

Result<Decision> decide(const Node& node, std::optional<CgroupVersion> version) {
  TRY(node.hierarchy.is_known());
  NodeEvidence evidence = evidence_of(node);
  Diagnostics warnings = node.config.warnings;
  // It reads the kubelet's unit again, which is too dear for each pass of the service.
  if (const auto fault = evidence.is_service ? std::nullopt : check_migrated_kubelet(node.root, node.config))
    warnings.push_back(*fault);
  const Result<std::optional<KubeletBaseline>> last = load_baseline(node.root);
  if (!last) warnings.push_back({"state-unusable", last.error().message});
  evidence.last = last.value_or(std::nullopt);
  Decision decision =
      TRY(decide(node.machine, node.config.settings, evidence, version.value_or(evidence.mounted_version)));
  decision.warnings.insert(decision.warnings.begin(), warnings.begin(), warnings.end());
  if (!confines_or_places(decision.next) && !confines_or_places(decision.in_force)) return decision;
  const Result<HostUnits> units = read_host_units(node, decision.in_force);
  const OwnSettings& own = node.config.settings.own;
  const bool may_conflict = units && !units->affinities.empty() && own.pods.keeps_exclusive();
  const CpuSet in_use = may_conflict ? cpus_of_containers(node, evidence) : CpuSet();
  for (NodePlan* plan : {&decision.next, &decision.in_force}) spare_daemons(*plan, node.machine, own, units, in_use);
  return decision;
}

Result<Moves> moves_under(const Node& node, const NodePlan& plan, const Settings& settings) {
  const std::optional<Placement> placement = TRY(load_placed_containers(node.root));
  return placement ? moves_under(plan, node.machine, settings, *placement) : Moves();
}

NodePlan plan_containers(const Node& node, const Placement& placement) {
  return plan_containers(placement, node.hierarchy.version(),
                         [&](const std::string& cgroup) { return count_threads(node.root, node.hierarchy, cgroup); });
}

Result<std::vector<Difference>> compare(const Node& node, const NodePlan& plan, bool force, Diagnostics& warnings) {
  const Record record = usable_record(node.root, node.hierarchy, plan, warnings).record;
  std::vector<Difference> differences =
      TRY(survey(node.root, node.hierarchy, with_undo(plan, record, node.machine), force));
  name_workloads(differences, plan, record);
  return differences;
}

Result<std::vector<Difference>> compare_containers(const Node& node, const PlacementState& state) {
  // An inactive service's assignments may be out of date, and `status` says that it is inactive.
  if (!state.inactive.empty()) return {};
  const NodePlan plan = plan_containers(node, state);
  std::vector<Difference> differences = TRY(survey(node.root, node.hierarchy, plan.cgroups, /*force=*/false));
  name_workloads(differences, plan, {});
  for (Difference& difference : differences) difference.note += "; the service checks containers once a minute";
  return differences;
}

}  // namespace coreward
