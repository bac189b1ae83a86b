#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "topology/base/text.h"

namespace coreward::checks {

namespace {

// The value in the syntax of `systemctl set-property`.
std::string unit_value_of(const Value& value) {
  if (const CpuSet* cpus = std::get_if<CpuSet>(&value)) return cpus->str();
  return value == Value(kUnlimited) ? "infinity" : std::to_string(std::get<std::uint64_t>(value));
}

bool confines(const Value& value, const CpuSet& online) {
  const CpuSet* cpus = std::get_if<CpuSet>(&value);
  return cpus != nullptr ? !cpus->empty() && !cpus->includes(online) : value != Value(kUnlimited);
}

bool agrees_with_unit(const Value& actual, const UnitLimit& unit, const CpuSet& online) {
  if (const CpuSet* cpus = std::get_if<CpuSet>(&actual))
    return (cpus->empty() ? online : *cpus & online) == (std::get<CpuSet>(unit.value) & online);
  const std::uint64_t ours = std::get<std::uint64_t>(actual);
  const std::uint64_t theirs = std::get<std::uint64_t>(unit.value);
  return std::max(ours, theirs) - std::min(ours, theirs) <= unit.tolerance;
}

bool is_from_set_property(const UnitLimit& unit) {
  return unit.file.starts_with("/run/systemd/transient/") || unit.file.starts_with("/run/systemd/system.control/");
}

// `systemctl set-property` loses to a drop-in with a later name, so we write one that sorts after the faulty file.
std::string overriding_drop_in(const std::string& slice, const UnitLimit& unit, const char* property,
                               const std::string& value) {
  const std::string folder = fmt::format("/run/systemd/system/{}.d", slice);
  const std::string name = std::max(std::string("zz"), std::string(file_name_of(unit.file)));
  return fixes::comment(fmt::format("Correct {}. Until the next boot, this overrides it:", unit.file)) +
         fmt::format("mkdir -p {0}\nprintf '[Slice]\\n%s=\\n%s\\n' {1} {2} >{3}\n", shell_word(folder),
                     shell_word(unit.assignment.substr(0, unit.assignment.find('='))),
                     shell_word(fmt::format("{}={}", property, value)),
                     shell_word(fmt::format("{}/{}_{}.conf", folder, name, property)));
}

}  // namespace

Verdict drift(const Facts& facts) {
  TRY(seen(facts.layout));
  const Changes& items = *TRY(seen(facts.items));
  // Where coreward is not asked to enforce, only the kubelet's own values can have drifted.
  const bool is_ours = facts.has_enforced || facts.quiet || facts.node.config.settings.own.divides_node();
  std::vector<std::string> evidence;
  const Plan& plan = facts.decision->in_force;
  for (Change item : items) {
    const Cgroup* cgroup = plan.cgroup(item.resource.subject);
    bool is_kubelets = cgroup != nullptr && item.from && cgroup->kubelet_writes.contains(item.resource.kind);
    if (!is_ours && plan.spares_pids && item.resource == Resource{Kind::kPids, plan.pods_cgroup->path}) {
      // The kubelet gave the pods all process ids.
      item.to = std::to_string(plan.baseline.pids.value_or(0));
      is_kubelets = item.from && item.from != item.to;
    }
    if (!item.is_drift() || (!is_ours && !is_kubelets)) continue;
    evidence.push_back(printable(fmt::format("{} {} is {}, and should be {}{}{}", item.resource.folder(), item.file,
                                             item.shown_from(), item.to, item.note.empty() ? "" : ": ", item.note)));
  }
  if (evidence.empty()) return {};
  return Diagnostics{
      {.message =
           fmt::format("{} from {} in {}", facts.quiet ? "the node differs" : "the cgroups differ",
                       is_ours ? "the plan" : "what the kubelet wrote at its start", counted(evidence.size(), "place")),
       .evidence = evidence,
       .fix = is_ours ? fixes::apply(facts) : fixes::restart_kubelet(facts)}};
}

Verdict systemd_disagrees(const Facts& facts) {
  const CpuSet& online = facts.node.machine.online;
  Diagnostic finding{
      .message =
          "slices have other limits than their units say, so systemd's next reload changes them; a cpuset that "
          "it was told to clear stays instead",
      .fix = fixes::comment("To keep the limits as they are now:")};
  // These go last in the fix, because their daemon-reload would undo each limit that systemd does not know yet.
  std::string overrides;
  Verdict if_none_found;
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named) {
    if (!cgroup.exists || !cgroup.name.is_slice()) continue;
    // The drift check covers the limits that the kubelet sets on the pods cgroup.
    const bool is_pods = cgroup.role == Role::kPods;
    if (!cgroup.is_legible) if_none_found = Failure(cgroup.is_legible.error());
    if (!cgroup.set_by_unit) {
      if_none_found = Failure(cgroup.set_by_unit.error());
      continue;
    }
    for (const auto& [limit, actual] : cgroup.values) {
      const KindRow& file = row_of(limit, facts.node.hierarchy.version());
      if (file.property == nullptr || (limit == Kind::kCpuWeight && facts.node.hierarchy.is_v1())) continue;
      const UnitLimit* unit = cgroup.set_by_unit->contains(limit) ? &cgroup.set_by_unit->at(limit) : nullptr;
      const bool is_administrators = unit != nullptr && !is_from_set_property(*unit);
      const bool agrees = unit != nullptr ? agrees_with_unit(actual, *unit, online)
                                          : limit == Kind::kCpuWeight || !confines(actual, online);
      if (agrees || (is_pods && !is_administrators)) continue;
      const std::string value = unit_value_of(actual == Value(CpuSet()) ? Value(online) : actual);
      finding.evidence.push_back(
          fmt::format("{} {} is {}, and {}", cgroup.name.path, file.file, actual == Value(kUnlimited) ? "max" : value,
                      unit != nullptr ? fmt::format("{} says {}", unit->file, unit->assignment)
                                      : fmt::format("{} has no {}", cgroup.name.unit, file.property)));
      if (is_administrators) {
        overrides += overriding_drop_in(cgroup.name.unit, *unit, file.property, value);
      } else {
        finding.fix += fixes::set_limit(facts, cgroup.name.path, file.controller, file.file, value,
                                        fmt::format("{}={}", file.property, value));
      }
    }
  }
  if (!overrides.empty()) finding.fix += overrides + "systemctl daemon-reload\n";
  return finding.evidence.empty() ? if_none_found : Diagnostics{finding};
}

}  // namespace coreward::checks
