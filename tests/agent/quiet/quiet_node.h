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
  QuietNode() {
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
    QuietInputs quiet = read_quiet_inputs(node, inputs, tuning, bound_threads);
    quiet.irqbalance = irqbalance;
    if (irqbalance) (*quiet.irqbalance)->bans = bans;
    if (irqbalance_fault) quiet.irqbalance = Failure(*irqbalance_fault);
    Plan plan;
    plan.parts = {Part::kQuiet};
    plan.pools = {{.reserved = reserved & kernel.online(), .shared = kernel.online() - reserved, .isolated = {}}};
    plan_quiet(plan, node.machine, settings, settings.is_enabled() ? owners : CpuOwners(), quiet, log);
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

  FakeKernel kernel{CgroupVersion::kV2};
  Node node;
  QuietSettings settings;
  CpuSet reserved{0, 1};
  Result<CpuOwners> owners;
  Tuning tuning;
  std::optional<Irqbalance> irqbalance;
  std::optional<Error> irqbalance_fault;
  IrqbalanceBans bans;
};

}  // namespace coreward
