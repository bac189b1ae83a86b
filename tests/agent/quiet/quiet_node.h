#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "agent/inputs/node/quiet.h"
#include "cgroupfs/enforcer.h"
#include "cgroupfs/record_file.h"
#include "cgroupfs/tunables.h"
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

  // Each pass starts from the saved record alone, as after a kill.
  QuietPlan plan() {
    node.machine.online = kernel.online();
    QuietHints hints;
    QuietEvidence evidence = quiet_evidence_of(node, hints);
    evidence.owners = settings.is_enabled() ? owners : CpuOwners();
    evidence.tuning = tuning;
    evidence.irqbalance = [this]() -> Result<std::optional<Irqbalance>> {
      if (irqbalance_fault) return Failure(*irqbalance_fault);
      return irqbalance;
    };
    evidence.bans_of = [this](const Irqbalance& /*running*/) { return bans; };
    const Pools pools{.reserved = reserved & kernel.online(), .shared = kernel.online() - reserved, .isolated = {}};
    return plan_quiet(node.machine, pools, settings, evidence, must(load_record(node.root)));
  }
  std::vector<Difference> apply() {
    NodePlan enforced;
    enforced.restores_unlisted = false;
    enforced.tunables = plan().tunables;
    return enforce(kernel, enforced, must(load_record(node.root)), node.machine, {}).items;
  }
  std::vector<Difference> pin(const char* list) {
    owners = CpuOwners{.exclusive = cpus(list)};
    return apply();
  }
  std::vector<Difference> revert() {
    settings = {};
    return apply();
  }

  std::string value(Tunable tunable, const std::string& subject = "") const {
    return must(read_tunable(node.root, {tunable, subject})).value_or("(absent)");
  }
  std::string irq(int number) const { return value(Tunable::kInterruptAffinity, std::to_string(number)); }
  std::string thread(int pid) const { return value(Tunable::kThreadAffinity, fmt::format("{}@1", pid)); }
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
