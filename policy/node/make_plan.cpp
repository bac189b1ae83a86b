#include "policy/node/make_plan.h"

#include "policy/node/partition_candidates.h"
#include "policy/plan/complete_plan.h"
#include "policy/plan/unknown.h"

namespace coreward {
namespace {

// From the ledger under placement, and from cpu_manager_state under the static policy.
Result<CpuOwners> present_owners(const Inputs& inputs, const Plan& plan) {
  if (plan.places_containers) {
    if (!inputs.placement) return Failure(inputs.placement.error());
    return *inputs.placement ? (*inputs.placement)->owners() : CpuOwners();
  }
  // While a change of policy is pending, the running kubelet's is not in its files.
  if (!plan.has_static_policy && plan.restores_unlisted && inputs.settings.kubelet) return CpuOwners();
  const std::optional<CpuCheckpoint> saved = TRY(inputs.checkpoint);
  // The kubelet advises deleting the file, and its containers run on meanwhile.
  const bool has_pods = plan.pods_cgroup && inputs.pods_trees.contains(plan.pods_cgroup->path);
  if (!saved && (plan.kubelet_is_unknown || (plan.has_static_policy && has_pods)))
    return system_failure("without the kubelet's cpu_manager_state, the exclusive CPUs are unknown");
  if (!saved) return CpuOwners();
  if (saved->is_damaged && !saved->is_static)
    return system_failure(saved->file + " is damaged, so the exclusive CPUs are unknown");
  if (plan.has_static_policy && saved->is_static != true)
    return system_failure("the kubelet's cpu_manager_state is of another policy, so the exclusive CPUs are unknown");
  return saved->owners;
}

// While the kubelet and placement hand over, each starts from empty books. The containers run on meanwhile, on the CPUs
// that they had before.
Result<CpuOwners> cpu_owners(const Inputs& inputs, const Plan& plan) {
  CpuOwners owners = TRY(present_owners(inputs, plan));
  CpuOwners migrating = TRY(inputs.migrating);
  owners.exclusive |= migrating.exclusive;
  owners.containers.merge(migrating.containers);
  return owners;
}

// Those that running containers have for themselves, and that they would lose to a pinned daemon.
CpuSet cpus_to_keep(const Inputs& inputs) {
  if (!inputs.settings.own.pods.keeps_exclusive()) return {};
  CpuSet cpus = inputs.migrating.value_or(CpuOwners()).exclusive;
  if (inputs.placed() == nullptr) return cpus;
  for (const auto& [uid, pod] : inputs.placed()->pods) {
    for (const auto& [id, container] : pod.running) cpus |= pod.held | container.own();
  }
  return cpus;
}

// The exclusive CPUs that no partition of ours has, or is about to have.
CpuSet unpartitioned_cpus(const Plan& plan, const Placement& placement, const UndoLog& log) {
  if (!plan.makes_partitions) return placement.exclusive();
  const bool plans_them = plan.quiet && !plan.quiet->left_alone.contains(Kind::kPartition);
  CpuSet cpus;
  for (const ExclusiveCgroup& one : placement.exclusive_cgroups()) {
    if (plans_them ? !plan.find(Kind::kPartition, one.path) : !log.find({Kind::kPartition, one.path})) cpus |= one.cpus;
  }
  return cpus & placement.exclusive();
}

void add_qos_cgroups(Plan& plan, const Inputs& inputs, const UndoLog& log) {
  const Placement& placement = **inputs.placement;
  // Linux 6.7 to 6.10 refuse CRI-O's partition if the cpuset of a QoS class has one of its CPUs.
  const Result<bool> hinders_crio =
      inputs.partitions.suits_every_container() ? false : inputs.partitions.crio_may_make_some();
  if (!hinders_crio) return plan.warnings.push_back({kNodeUnreadable, hinders_crio.error().message});
  const bool narrows = !*hinders_crio && !placement.has_other_placer;
  plan_qos_cgroups(plan, placement, inputs.qos_cgroups, narrows ? unpartitioned_cpus(plan, placement, log) : CpuSet());
}

void add_quiet_and_undo(Plan& plan, const Inputs& inputs, const QuietSettings& settings,
                        const Result<CpuOwners>& owners, const PartitionCandidates& candidates, const UndoLog& log) {
  plan.controllers = inputs.controllers;
  if (inputs.quiet)
    plan_quiet(plan, inputs.machine, settings, settings.is_enabled() ? owners : CpuOwners(), candidates, *inputs.quiet,
               log);
  if (plan.covers(Part::kContainers)) add_qos_cgroups(plan, inputs, log);
  const Readings none;
  complete_plan(plan, log, inputs.quiet ? inputs.quiet->values : none, inputs.machine);
}

}  // namespace

UndoLog undo_log_for(const Inputs& inputs, const Plan& plan, Diagnostics& warnings) {
  UndoLog log = inputs.undo.value_or(UndoLog());
  if (!inputs.undo) {
    const Error& error = inputs.undo.error();
    if (!is_damage(error)) log.may_be_saved = Failure(error);
    log.differs_from_file = !plan.cgroups.empty();
    warnings.push_back(
        {"state-unusable",
         error.message +
             (is_damage(error)
                  ? "; earlier values are unknown, so a limit that holds its planned value counts as coreward's, and "
                    "reverts to none; masks that were narrowed for quiet CPUs stay so until a reboot"
                  : "; it is left as it is, and nothing is changed that would have to be recorded; use the coreward "
                    "that wrote it, or reboot")});
  }
  if (!log.covers_containers && log.may_be_saved && inputs.quiet) {
    UndoLog recognised = recognise_partitions(inputs.quiet->values, inputs.partitions.crio_may_make_some() == false);
    log.differs_from_file = log.differs_from_file || !recognised.empty();
    log.merge(std::move(recognised));
  }
  // A reply pins a container before a pass has logged it, so the end of placement goes by the plugin's state too. So
  // does a log of version 1, which left the containers to that state.
  if (log.covers_containers && !plan.ends_placement()) return log;
  if (inputs.placement && *inputs.placement) {
    log.merge(undo_log_of(**inputs.placement));
    log.differs_from_file = true;
  } else if (!inputs.placement && !log.covers_containers && plan.ends_placement() && !plan.has_static_policy) {
    log.lacks_containers = true;
    warnings.push_back(
        {"state-unusable",
         inputs.placement.error().message +
             "; containers that were placed keep their CPUs, and stay without a quota, until they are recreated"});
  }
  return log;
}

Result<Decision> make_plan(const Inputs& inputs, std::optional<CgroupVersion> version) {
  Decision decision = TRY(decide_on_host(inputs, version.value_or(inputs.version)));
  const OwnSettings& own = inputs.settings.own;
  const CpuSet kept = cpus_to_keep(inputs);
  const Naming naming{decision.driver.value, inputs.systemd_is_init};
  for (Plan* plan : {&decision.next, &decision.in_force}) {
    plan->makes_partitions = own.pods.wants_partitions() && inputs.partitions.suits_every_container();
    spare_daemons(*plan, inputs.machine, own, inputs.units, kept);
    if (inputs.essentials_only) continue;
    TRY(plan_memory_floors(*plan, inputs.machine, plan == &decision.next ? inputs.settings : decision.settings, naming,
                           inputs.host_memory, inputs.undo ? &*inputs.undo : nullptr));
  }

  Plan& plan = decision.in_force;
  plan.parts = inputs.parts;
  if (!plan.places_containers || !inputs.placement || !*inputs.placement) plan.parts.erase(Part::kContainers);
  if (plan.covers(Part::kContainers)) plan_containers(plan, **inputs.placement, inputs.sandbox_threads);
  decision.owners = cpu_owners(inputs, plan);
  decision.undo = undo_log_for(inputs, plan, decision.warnings);
  add_quiet_and_undo(plan, inputs, own.quiet, decision.owners, partition_candidates(inputs, plan, decision.undo),
                     decision.undo);
  return decision;
}

Plan plan_to_revert(const Inputs& inputs, const Plan& current, const UndoLog& log) {
  Plan plan;
  plan.parts = {Part::kHost, Part::kQuiet};
  plan.version = inputs.version;
  plan.has_static_policy = inputs.settings.kubelet && inputs.settings.kubelet->static_policy.value;
  for (const auto& [path, logged] : log.cgroups) {
    if (is_placed(logged.role)) continue;
    Cgroup cgroup{.role = logged.role, .name = logged.name};
    if (const Cgroup* planned = current.cgroup(path)) cgroup.kubelet_writes = planned->kubelet_writes;
    for (const Resource& resource : log.files_of(path)) {
      if (log.entries.at(resource).kubelet_writes) cgroup.kubelet_writes.insert(resource.kind);
    }
    plan.cgroups.push_back(std::move(cgroup));
  }
  add_quiet_and_undo(plan, inputs, {}, CpuOwners(), {}, log);
  return plan;
}

}  // namespace coreward
