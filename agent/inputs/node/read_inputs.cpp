#include "agent/inputs/node/read_inputs.h"

#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/kubelet_process.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/inputs/node/host_memory.h"
#include "agent/inputs/node/host_units.h"
#include "agent/inputs/node/migrated_kubelet.h"
#include "agent/inputs/node/partitions.h"
#include "agent/inputs/node/quiet.h"
#include "agent/state/baseline_file.h"
#include "agent/state/migration_file.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/state_file.h"
#include "cgroupfs/undo_file.h"
#include "policy/plan/unknown.h"
#include "topology/process.h"

namespace coreward {
namespace {

Result<std::optional<CpuCheckpoint>> read_checkpoint(const Node& node) {
  const std::string file = node.config.cpu_state_file();
  const std::optional<CpuManagerState> state = TRY(read_cpu_manager_state(node.root, file));
  if (!state) return std::nullopt;
  CpuCheckpoint checkpoint{
      .file = node.root.display(file), .is_damaged = state->damage.has_value(), .owners = {state->held()}};
  if (!state->policy.empty()) checkpoint.is_static = state->is_static();
  for (const auto& [uid, holdings] : state->pods) {
    for (const auto& [name, cpus] : holdings) checkpoint.owners.containers[{uid, name}] = cpus;
  }
  return checkpoint;
}

Result<CpuOwners> read_migrating_containers(const Root& root) {
  const Migration migration = TRY(load_migration(root)).value_or(Migration());
  CpuOwners owners;
  for (const Migration::Container& container : migration.containers) {
    if (!container.has_own_cpus) continue;
    owners.exclusive |= container.cpus;
    owners.containers.try_emplace({container.uid, container.name}, container.cpus);
  }
  return owners;
}

// All that tells the cgroup driver.
void read_pods_trees(const Node& node, Inputs& inputs) {
  const MaybeSetting<CgroupDriver>& driver = node.config.runtime_driver;
  const bool runtime_names_driver = driver && !is_assumed(*driver);
  inputs.settings = node.config.settings;
  inputs.systemd_is_init = systemd_is_init(node.root);
  inputs.runtime_driver = runtime_names_driver ? driver : std::nullopt;
  inputs.runtime_tells_kubelet = runtime_names_driver && !is_kept_from_kubelet(*driver);
  inputs.pods_trees.clear();
  for (const CgroupName& pods : possible_pods_cgroups(inputs)) {
    if (has_qos_children(node.root, node.hierarchy, pods)) inputs.pods_trees.insert(pods.path);
  }
}

}  // namespace

// Parsing costs far more than reading, and most passes find the text as it was.
void InputReader::read_undo_log(const Root& root) {
  Result<std::optional<std::string>> text = root.read_if_present(kRecordFile, kLargestStateFile);
  if (text && *text == undo_text_ && inputs_.undo) return;
  if (!text) {
    inputs_.undo = Failure(text.error());
    return;
  }
  undo_text_ = *std::move(text);
  inputs_.undo = state_in(undo_text_, root, kRecordFile, parse_undo_log).map([](std::optional<UndoLog> log) {
    return std::move(log).value_or(UndoLog());
  });
}

void InputReader::read_host(const Node& node) {
  const Config& config = node.config;
  inputs_.machine = node.machine;
  inputs_.warnings = config.warnings;
  inputs_.essentials_only = node.essentials_only;
  inputs_.version = node.hierarchy.version();
  inputs_.controllers = node.hierarchy.controllers();
  inputs_.kubelet = config.kubelet_run;
  inputs_.kubelet_may_be_hidden = !config.kubelet_run && tells_of_unknown(config.warnings);
  inputs_.kubelet_files = config.kubelet_files;
  inputs_.is_from_process = config.is_from_process;
  inputs_.changed_file = !config.kubelet_run ? std::nullopt
                         : config.is_saved   ? config.saved_change
                                           : changed_since_start(node.root, *config.kubelet_run, config.kubelet_files);
  // It reads the kubelet's unit again, which is too dear for each pass of the service.
  if (const auto fault = inputs_.is_service ? std::nullopt : check_migrated_kubelet(node.root, config))
    inputs_.warnings.push_back(*fault);
  const Result<std::optional<KubeletBaseline>> last = load_baseline(node.root);
  // A damaged file is as good as none, and the next save keeps it.
  const bool is_damaged = !last && is_damage(last.error());
  if (is_damaged) inputs_.warnings.push_back({"state-unusable", last.error().message});
  inputs_.last_is_known = last || is_damaged ? Result<void>() : Failure(last.error());
  inputs_.last = last.value_or(std::nullopt);
  read_pods_trees(node, inputs_);
  inputs_.partitions = read_partition_support(node, inputs_.pods_trees);

  inputs_.values.clear();
  const auto read = [&](const Resource& resource) {
    inputs_.values.emplace(resource, read_value(node.root, node.hierarchy, resource));
  };
  for (const std::string& pods : inputs_.pods_trees) read({Kind::kMemory, pods});
  if (node.own().pods.places() || inputs_.placed() != nullptr) {
    for (const std::string& cgroup : possible_host_cgroups(inputs_)) read({Kind::kCpuWeight, cgroup});
  }
  inputs_.host_memory = read_host_memory(node, inputs_);
  inputs_.threads = count_all_threads(node.root);
  inputs_.pods_pids.clear();
  for (const std::string& pods : inputs_.pods_trees) {
    read({Kind::kPids, pods});
    if (!node.hierarchy.has(Controller::kPids)) continue;
    const std::string folder = node.hierarchy.folder(Controller::kPids, pods);
    inputs_.pods_pids[pods] = read_use(node.root, folder, row_of(Kind::kPids));
  }
  inputs_.units = may_confine_or_place(inputs_) ? read_host_units(node, inputs_) : HostUnits();
}

const Inputs& InputReader::read(const Node& node, const Parts& parts, const PluginState* plugin) {
  inputs_.parts = parts;
  inputs_.is_service = plugin != nullptr;
  read_undo_log(node.root);
  inputs_.placement = plugin != nullptr && plugin->placement ? plugin->placement : load_placement(node.root);
  const bool reads_host = !std::exchange(has_host_, true) || parts.contains(Part::kHost);
  if (reads_host || parts.contains(Part::kQuiet)) {
    inputs_.checkpoint = read_checkpoint(node);
    inputs_.migrating = read_migrating_containers(node.root);
  }
  if (reads_host) read_host(node);

  inputs_.qos_cgroups.clear();
  inputs_.sandbox_threads.clear();
  if (parts.contains(Part::kContainers) && inputs_.placement && *inputs_.placement) {
    inputs_.qos_cgroups = find_qos_cgroups(node, inputs_);
    for (const auto& [uid, sandbox] : (*inputs_.placement)->sandboxes) {
      if (const auto threads = count_threads(node.root, node.hierarchy, sandbox.path))
        inputs_.sandbox_threads[sandbox.path] = *threads;
    }
  }
  inputs_.quiet.reset();
  if (parts.contains(Part::kQuiet) && !node.essentials_only) {
    inputs_.quiet = read_quiet_inputs(node, inputs_, pods_with_partitions(inputs_),
                                      plugin != nullptr ? plugin->tuning : std::nullopt, bound_threads);
  }
  return inputs_;
}

Inputs read_inputs(const Node& node, const Parts& parts) {
  InputReader reader;
  reader.read(node, parts, nullptr);
  return std::move(reader).inputs();
}

Result<Decision> decide(const Node& node, const Parts& parts, std::optional<CgroupVersion> version) {
  TRY(node.hierarchy.is_known());
  return make_plan(read_inputs(node, parts), version);
}

PodsLocation locate_pods(const Node& node) {
  Inputs inputs;
  read_pods_trees(node, inputs);
  return locate_pods(inputs, inputs.settings);
}

}  // namespace coreward
