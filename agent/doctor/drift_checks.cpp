#include <fmt/core.h>

#include "agent/doctor/checks.h"
#include "agent/doctor/fixes.h"
#include "topology/text.h"

namespace coreward::checks {

Verdict drift(const Facts& facts) {
  TRY(seen(facts.layout));
  const std::vector<Item>& items = *TRY(seen(facts.items));
  // Where coreward is not asked to enforce, only the kubelet's own values can have drifted.
  const bool is_ours = facts.has_enforced || facts.node.config.settings.own.divides_node();
  std::vector<std::string> evidence;
  for (const Item& item : items) {
    const CgroupPlan* cgroup = facts.decision->in_force.find(item.cgroup);
    const LimitFile* file = file_named(item.file);
    const bool is_kubelets =
        cgroup != nullptr && file != nullptr && item.actual && cgroup->kubelet_writes.contains(file->limit);
    if (!item.is_drift() || (!is_ours && !is_kubelets)) continue;
    evidence.push_back(
        printable(fmt::format("{} {} is {}, and should be {}{}{}", item.cgroup, item.file, item.shown_actual(),
                              item.wanted, item.note.empty() ? "" : ": ", item.note)));
  }
  if (evidence.empty()) return {};
  return Findings{
      {Severity::kWarning,
       fmt::format("the cgroups differ from {} in {}", is_ours ? "the plan" : "what the kubelet wrote at its start",
                   counted(evidence.size(), "place")),
       evidence, is_ours ? fixes::apply(facts) : fixes::restart_kubelet(facts)}};
}

Verdict systemd_disagrees(const Facts& facts) {
  const CgroupVersion version = facts.node.hierarchy.version();
  Finding finding{Severity::kWarning,
                  "systemd does not know limits that its slices have, so its next reload drops them; a cpuset that it "
                  "was told to clear stays instead",
                  {},
                  fixes::comment("To keep them:")};
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named) {
    if (cgroup.role == Role::kPods || !cgroup.exists || !cgroup.name.is_slice()) continue;
    if (!cgroup.set_by_unit) return system_failure("systemd's files in /run/systemd cannot be read");
    for (const Limit limit : {Limit::kCpus, Limit::kMemory, Limit::kPids}) {
      const LimitFile& file = file_for(version, limit);
      const bool is_set = limit == Limit::kCpus ? cgroup.cpus && !cgroup.cpus->includes(facts.node.machine.online)
                                                : cgroup.limits.contains(limit);
      if (!is_set || file.property == nullptr || cgroup.set_by_unit->contains(limit)) continue;
      const std::string value = limit == Limit::kCpus ? cgroup.cpus->str() : std::to_string(cgroup.limits.at(limit));
      finding.evidence.push_back(fmt::format("{} {} is {}, and {} has no {}", cgroup.name.path, file.name, value,
                                             cgroup.name.unit, file.property));
      finding.fix += fixes::set_limit(facts, cgroup.name.path, file.controller, file.name, value,
                                      fmt::format("{}={}", file.property, value));
    }
  }
  return finding.evidence.empty() ? Findings() : Findings{finding};
}

}  // namespace coreward::checks
