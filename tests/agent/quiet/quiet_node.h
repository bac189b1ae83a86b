#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "agent/inputs/node/quiet.h"
#include "cgroupfs/enforcer.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/undo_file.h"
#include "policy/plan/complete_plan.h"
#include "support/fake_kernel.h"
#include "support/support.h"

namespace coreward {

// The real rules, readers and enforcer on the fake kernel: two NUMA nodes of four CPUs, of which 0 and 1 are reserved.
struct QuietNode {
  explicit QuietNode(Linux release = Linux::k7_2) : kernel(CgroupVersion::kV2, release) {
    node.root = kernel.root();
    node.hierarchy = kernel.hierarchy();
    node.machine = regular_machine(2, 4, 1);
    settings.enable = {true, "toml"};
  }

  // Each pass starts from the saved undo log alone, as after a kill.
  Plan whole_plan() {
    node.machine.online = kernel.online();
    node.config.settings.own.quiet = settings;
    const UndoLog log = must(load_undo_log(node.root));
    const Inputs inputs{.checkpoint = CpuCheckpoint{.file = "", .owners = owners.value_or(CpuOwners())}, .undo = log};
    std::set<int> bound_threads;
    PartitionCandidates candidates{.only_on_request = !makes_partitions};
    std::set<std::string> pods;
    for (const TunedContainer& container : tuning.containers) {
      if (!owners || !owners->containers.contains({container.uid, container.name})) continue;
      candidates.cgroups->push_back(
          {container.cgroup, owners->containers.at({container.uid, container.name}), container.pod});
      pods.insert(parent_of(container.cgroup));
    }
    QuietInputs quiet = read_quiet_inputs(node, inputs, pods, tuning, bound_threads).value_or(QuietInputs());
    quiet.irqbalance = irqbalance;
    if (irqbalance) (*quiet.irqbalance)->bans = bans;
    if (irqbalance_fault) quiet.irqbalance = Failure(*irqbalance_fault);
    Plan plan;
    plan.parts = {Part::kQuiet};
    plan.pools = {{.reserved = reserved & kernel.online(), .shared = kernel.online() - reserved, .isolated = {}}};
    plan.daemons = daemons;
    plan_quiet(plan, node.machine, settings, settings.is_enabled() ? owners : CpuOwners(),
               settings.is_enabled() ? candidates : PartitionCandidates(), quiet, log);
    complete_plan(plan, log, quiet.values, node.machine);
    return plan;
  }
  QuietCpus plan() { return whole_plan().quiet.value(); }
  std::vector<Change> apply() {
    return enforce(kernel, whole_plan(), must(load_undo_log(node.root)), node.machine, {}).changes;
  }
  std::vector<Change> pin(const char* list) {
    owners = CpuOwners{.exclusive = cpus(list)};
    return apply();
  }
  std::vector<Change> revert() {
    settings = {};
    return apply();
  }

  // The container "app" of that pod, in the cgroup /pods/POD/ID. Returns its process.
  int start_container(const std::string& pod, const std::string& id, const char* list) {
    const std::string cgroup = fmt::format("/pods/{}/{}", pod, id);
    must(kernel.create_cgroup(cgroup, {Controller::kCpuset}));
    const int task = kernel.spawn();
    must(kernel.write_attribute("/sys/fs/cgroup" + cgroup + "/cgroup.procs", std::to_string(task)));
    owners->exclusive |= cpus(list);
    owners->containers[{pod, "app"}] = cpus(list);
    std::erase_if(tuning.containers, [&](const TunedContainer& other) { return other.uid == pod; });
    tuning.containers.push_back({.uid = pod, .namespace_name = "default", .pod = pod, .name = "app", .cgroup = cgroup});
    return task;
  }
  void remove(const std::string& pod) {
    if (const auto owned = owners->containers.extract({pod, "app"})) owners->exclusive -= owned.mapped();
  }

  std::string value(Kind kind, const std::string& subject = "") const {
    return row_of(kind).format(must(read_value(node.root, {kind, subject})).value_or("(absent)"));
  }
  std::string irq(int number) const { return value(Kind::kInterruptAffinity, std::to_string(number)); }
  std::string thread(int pid) const { return value(Kind::kThreadAffinity, fmt::format("{}@1", pid)); }
  void set_irq(int number, const char* list) {
    must(kernel.write_attribute(fmt::format("/proc/irq/{}/smp_affinity_list", number), list));
  }
  bool has_record() const { return node.root.exists(kRecordFile); }
  std::vector<std::string> warning_ids() {
    std::vector<std::string> ids;
    std::ranges::transform(plan().warnings, std::back_inserter(ids), &Diagnostic::id);
    return ids;
  }

  FakeKernel kernel;
  Node node;
  QuietSettings settings;
  CpuSet reserved{0, 1};
  Result<CpuOwners> owners;
  Tuning tuning;
  std::vector<HostDaemon> daemons;
  bool makes_partitions = false;
  std::optional<Irqbalance> irqbalance;
  std::optional<Error> irqbalance_fault;
  IrqbalanceBans bans;
};

}  // namespace coreward
