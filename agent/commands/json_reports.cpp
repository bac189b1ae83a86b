#include <nlohmann/json.hpp>

#include "agent/commands/reports.h"

// These keys are an interface: add to them, and never rename or remove one.
namespace coreward {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// In ASCII, so that no name can steer the terminal.
std::string dump(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n'; }

Json to_json(const Pools& pools) {
  return {{"reserved", pools.reserved.str()}, {"shared", pools.shared.str()}, {"isolated", pools.isolated.str()}};
}

Json to_json(const Diagnostics& warnings) {
  Json list = Json::array();
  for (const Diagnostic& warning : warnings) list.push_back({{"id", warning.id}, {"message", warning.message}});
  return list;
}

Json to_json(const Placement& state) {
  return {{"active", state.inactive.empty()},
          {"reason", state.inactive},
          {"exclusive", state.exclusive().str()},
          {"shared", state.free().str()},
          {"infrastructure_milli", state.infrastructure_milli()},
          {"reserved_milli", state.reserved.size() * 1000},
          {"unplaced_starts", state.unplaced},
          {"refusals", state.refused}};
}

Json to_json(const Moves& moves) {
  Json list = Json::array();
  for (const Move& move : moves) {
    list.push_back({{"namespace", move.namespace_name},
                    {"pod", move.pod},
                    {"container", move.container},
                    {"from", move.from.str()},
                    {"to", move.to ? Json(move.to->str()) : Json()}});
  }
  return list;
}

Json to_json(const std::vector<HostDaemon>& daemons) {
  Json list = Json::array();
  for (const HostDaemon& daemon : daemons) {
    list.push_back({{"unit", file_name_of(daemon.cgroup)},
                    {"cgroup", daemon.cgroup},
                    {"cpus", daemon.cpus.str()},
                    {"reason", daemon.reason}});
  }
  return list;
}

Json to_json(const std::vector<RefusedContainer>& refusals) {
  Json list = Json::array();
  for (const RefusedContainer& refused : refusals) {
    list.push_back({{"namespace", refused.namespace_name},
                    {"pod", refused.pod},
                    {"container", refused.container},
                    {"reason", refused.reason},
                    {"message", refused.message}});
  }
  return list;
}

Json to_json(const std::vector<HugePagePool>& pools) {
  Json list = Json::array();
  for (const HugePagePool& pool : pools) list.push_back({{"page_bytes", pool.page_bytes}, {"pages", pool.pages}});
  return list;
}

Json to_json(const std::vector<PciDevice>& devices) {
  Json list = Json::array();
  for (const PciDevice& device : devices) {
    list.push_back({{"address", device.address},
                    {"kind", name_of(device.kind)},
                    {"names", device.names},
                    {"node", or_null(device.node)}});
  }
  return list;
}

Json to_json(const std::vector<ShownContainer>& containers) {
  const auto if_known = [](const std::string& name) { return name.empty() ? Json() : Json(name); };
  Json list = Json::array();
  for (const ShownContainer& container : containers) {
    list.push_back({{"namespace", if_known(container.namespace_name)},
                    {"pod", if_known(container.pod)},
                    {"name", if_known(container.name)},
                    {"id", container.id},
                    {"pool", name_of(container.pool)},
                    {"cpus", container.cpus.str()},
                    {"request_milli", or_null(container.request_milli)},
                    {"guarded_by", container.guarded_by != nullptr ? Json(container.guarded_by) : Json()}});
  }
  return list;
}

Json to_json(const Explanation::Row& row) {
  Json object = Json::object();
  for (const auto& [key, value] : row) {
    const std::string* text = std::get_if<std::string>(&value);
    object[key] = text == nullptr ? Json(std::get<std::int64_t>(value)) : text->empty() ? Json() : Json(*text);
  }
  return object;
}

Json quiet_json(const Plan& in_force, const Changes& items) {
  if (!in_force.quiet || !in_force.quiet->is_enabled) return {};
  const QuietCpus& plan = *in_force.quiet;
  Json interrupts = Json::array();
  for (const PlannedInterrupt& interrupt : plan.interrupts) {
    interrupts.push_back({{"irq", interrupt.number},
                          {"name", interrupt.name},
                          {"wanted", interrupt.wanted ? Json(interrupt.wanted->str()) : Json()},
                          {"reason", interrupt.reason}});
  }
  Json unmoved = Json::array();
  for (const Unmoved& group : plan.unmoved) unmoved.push_back({{"reason", group.reason}, {"names", group.names}});
  Json settings = Json::array();
  for (const Change& item : items) {
    if (!item.is_quiet()) continue;
    settings.push_back({{"setting", row_of(item.resource.kind).name},
                        {"path", item.resource.folder()},
                        {"file", item.file},
                        {"wanted", item.to},
                        {"actual", or_null(item.from)},
                        {"state", status_word(item.outcome)},
                        {"note", item.note}});
  }
  return {{"cpus", plan.owners_are_known ? Json(plan.cpus.str()) : Json()},
          {"housekeeping", plan.owners_are_known ? Json(plan.housekeeping.str()) : Json()},
          {"interrupts", std::move(interrupts)},
          {"unmoved", std::move(unmoved)},
          {"settings", std::move(settings)}};
}

int number_of(CgroupVersion version) { return version == CgroupVersion::kV1 ? 1 : 2; }

}  // namespace

std::string as_json(const TopologyReport& report) {
  const Machine& machine = report.machine;
  Json cpus = Json::array();
  for (const Cpu& cpu : machine.cpus) {
    cpus.push_back({{"cpu", cpu.id},
                    {"core", or_null(cpu.core)},
                    {"socket", or_null(cpu.socket)},
                    {"node", or_null(cpu.node)},
                    {"l3", or_null(cpu.l3)}});
  }
  Json nodes = Json::array();
  for (const NumaNode& node : machine.nodes) {
    const Result<std::vector<HugePagePool>>& pools = report.huge_pages.at(node.id);
    nodes.push_back({{"node", node.id},
                     {"cpus", node.cpus.str()},
                     {"memory_bytes", or_null(node.memory_bytes)},
                     {"huge_pages", pools ? to_json(*pools) : Json()}});
  }
  return dump({{"online", machine.online.str()},
               {"offline", (machine.present - machine.online).str()},
               {"isolated", machine.isolated().str()},
               {"kernel_isolated", machine.kernel_isolated.str()},
               {"ignore_isolcpus", machine.ignore_isolcpus},
               {"nohz_full", machine.nohz_full.str()},
               {"pools", to_json(report.pools)},
               {"memory_bytes", or_null(machine.memory_bytes)},
               {"pid_limit", or_null(machine.pid_limit)},
               {"huge_pages", to_json(machine.huge_pages)},
               {"nodes", std::move(nodes)},
               {"devices", report.devices ? to_json(*report.devices) : Json()},
               {"cpus", std::move(cpus)}});
}

std::string as_json(const ConfigReport& report) {
  Json settings = Json::array();
  for (const ConfigEntry& entry : report.entries)
    settings.push_back({{"key", entry.key}, {"value", entry.value}, {"origin", entry.origin}});
  return dump({{"settings", settings}, {"warnings", to_json(report.warnings)}});
}

std::string as_json(const PlanReport& report) {
  const Plan& plan = report.decision.next;
  Json cgroups = Json::array();
  for (const Cgroup& cgroup : plan.cgroups) {
    Json files = Json::object();
    for (const Desired* desired : plan.values_of(cgroup.name.path))
      files[plan.row(*desired).file] = plan.text_of(*desired);
    if (files.empty()) continue;
    cgroups.push_back({{"role", name_of(cgroup.role)}, {"path", cgroup.name.path}, {"files", files}});
  }
  return dump({{"cgroup_version", number_of(report.decision.next.version)},
               {"driver", name_of(report.decision.driver.value)},
               {"pools", to_json(plan.pools)},
               {"allocatable",
                {{"cpu_milli", plan.kubelet_is_unknown ? Json() : Json(plan.allocatable.cpu_milli)},
                 {"memory_bytes", or_null(plan.allocatable.memory_bytes)}}},
               {"cgroups", cgroups},
               {"daemons", to_json(plan.daemons)},
               {"moves", report.moves ? to_json(*report.moves) : Json()},
               {"waiting", to_json(report.decision.waits_for)},
               {"quiet", quiet_json(report.decision.in_force, report.quiet_changes)},
               {"warnings", to_json(report.warnings)}});
}

std::string as_json(const StatusReport& report) {
  const Decision& decision = report.decision;
  Json cgroups = Json::array();
  for (const Change& item : report.items) {
    if (item.is_quiet() && (decision.in_force.keeps_cpus_quiet() || !is_for_partitions(item.resource.kind))) continue;
    if (cgroups.empty() || cgroups.back()["path"] != item.resource.place()) {
      const Cgroup* planned = decision.in_force.cgroup(item.resource.place());
      cgroups.push_back({{"role", planned != nullptr ? Json(name_of(planned->role)) : Json()},
                         {"path", item.resource.place()},
                         {"exists", true},
                         {"files", Json::object()}});
    }
    Json& cgroup = cgroups.back();
    const Kind kind = item.resource.kind;
    if ((kind == Kind::kCgroup && !item.from) || item.outcome == Outcome::kStopped) cgroup["exists"] = false;
    if (kind == Kind::kCgroup) continue;
    Json& slot = row_of(kind).via == Via::kCgroupFile || is_for_partitions(kind) ? cgroup["files"][item.file]
                                                                                 : cgroup[item.file];
    slot = {
        {"wanted", item.to}, {"actual", or_null(item.from)}, {"state", status_word(item.outcome)}, {"note", item.note}};
  }
  return dump({{"in_sync", report.is_in_sync()},
               {"cgroup_version", number_of(report.node.hierarchy.version())},
               {"driver", name_of(decision.driver.value)},
               {"kubelet", {{"running", decision.kubelet_baseline.kubelet.has_value()}, {"pending", decision.pending}}},
               {"pools", to_json(decision.in_force.pools)},
               {"placement", report.placement ? to_json(*report.placement) : Json()},
               {"containers", to_json(report.containers)},
               {"refused", report.placement ? to_json(report.placement->refusals) : Json::array()},
               {"waiting", to_json(decision.waits_for)},
               {"cgroups", cgroups},
               {"quiet", quiet_json(decision.in_force, report.items)},
               {"warnings", to_json(report.warnings)}});
}

std::string as_json(const UsageReport& report) {
  Json cgroups = Json::array();
  for (const CgroupUsage& cgroup : report.usage.cgroups) {
    Json entry{{"role", cgroup.role ? name_of(*cgroup.role) : "host"}, {"path", cgroup.path}};
    for (const Measure& measure : kMeasures) {
      entry[measure.name] = {{"reserved", or_null(cgroup.reserved.*measure.figure)},
                             {"used", or_null(cgroup.used.*measure.figure)},
                             {"peak", or_null(cgroup.peak.*measure.figure)}};
    }
    cgroups.push_back(std::move(entry));
  }
  Json pods = report.pods ? Json::array() : Json();
  for (const PodUsage& pod : report.pods.value_or(std::vector<PodUsage>())) {
    pods.push_back({{"namespace", pod.name.empty() ? Json() : Json(pod.namespace_name)},
                    {"pod", pod.name.empty() ? Json() : Json(pod.name)},
                    {"memory", or_null(pod.used.memory)},
                    {"pids", or_null(pod.used.pids)}});
  }
  Json recommended;
  for (const Measure& measure : kMeasures) recommended[measure.name] = or_null(report.recommended().*measure.figure);
  return dump(
      {{"cgroups", cgroups}, {"pods", pods}, {"recommended", recommended}, {"warnings", to_json(report.warnings)}});
}

std::string as_json(const ChangeReport& report) {
  Json changes = Json::array();
  for (const Change& item : report.items) {
    changes.push_back({{"cgroup", item.resource.folder()},
                       {"file", item.file},
                       {"from", or_null(item.from)},
                       {"to", item.to},
                       {"outcome", outcome_word(item.outcome)},
                       {"note", item.note}});
    if (item.is_quiet()) changes.back()["setting"] = row_of(item.resource.kind).name;
    if (!item.workload.empty()) changes.back()["workload"] = item.workload;
  }
  return dump({{"dry_run", report.dry_run},
               {"changes", changes},
               {"daemons", to_json(report.daemons)},
               {"moves", report.moves ? to_json(*report.moves) : Json()},
               {"waiting", to_json(report.waits_for)},
               {"warnings", to_json(report.warnings)}});
}

std::string as_json(const MigrationReport& report) {
  const MigrationTarget to = report.options.to;
  return dump({{"to", to == MigrationTarget::kNobody ? Json() : Json(name_of(to))},
               {"dry_run", report.options.dry_run},
               {"steps", report.steps},
               {"moves", to_json(report.moves)},
               {"blockers", to_json(report.blockers)},
               {"error", or_null(report.failure)},
               {"warnings", to_json(report.warnings)}});
}

std::string as_json(const Diagnosis& diagnosis) {
  Json findings = Json::array();
  for (const Finding& finding : diagnosis.findings) {
    findings.push_back({{"id", finding.id},
                        {"severity", name_of(finding.severity)},
                        {"message", finding.message},
                        {"evidence", finding.evidence},
                        {"fix", finding.fix},
                        {"folded_under", finding.folded_under.empty() ? Json() : Json(finding.folded_under)},
                        {"ignored", diagnosis.is_ignored(finding)}});
  }
  Json checks = Json::object();
  for (const auto& [id, result] : diagnosis.checks) checks[std::string(id)] = result;
  return dump({{"findings", std::move(findings)}, {"checks", std::move(checks)}});
}

std::string as_json(const Explanation& explanation) {
  Json json = to_json(explanation.summary);
  for (const Explanation::Section& section : explanation.sections) {
    Json& rows = json[section.key] = Json::array();
    for (const Explanation::Row& row : section.rows) rows.push_back(to_json(row));
  }
  for (const Explanation::Answer& answer : explanation.answers) {
    json["answers"].push_back(to_json(Explanation::Row{{"container", answer.container},
                                                       {"question", answer.question},
                                                       {"answer", answer.verdict},
                                                       {"reason", answer.reason},
                                                       {"why", answer.why},
                                                       {"remedy", answer.remedy}}));
  }
  json["warnings"] = to_json(explanation.warnings);
  return dump(json);
}

std::string as_json(const SnapshotReport& report) {
  return dump({{"file", report.file}, {"entries", report.entries}, {"bytes", report.bytes}});
}

std::string as_json(const Rendering& rendering) {
  Json files = Json::array();
  for (const RenderedFile& file : rendering.files) files.push_back({{"path", file.path}, {"content", file.content}});
  return dump({{"content", rendering.text},
               {"files", std::move(files)},
               {"blockers", to_json(rendering.blockers)},
               {"warnings", to_json(rendering.warnings)}});
}

std::string as_json(const Simulation& simulation) {
  Json pods = Json::array();
  for (const PlacedPod& pod : simulation.pods) {
    Json containers = Json::array();
    for (const PlacedContainer& container : pod.containers) {
      const std::optional<Reason>& reason = container.why_not_pinned;
      containers.push_back({{"name", container.name},
                            {"pool", name_of(container.pool)},
                            {"cpus", container.cpus.str()},
                            {"nodes", container.nodes.str()},
                            {"reason", reason ? Json(reason->id) : Json()},
                            {"why", reason ? Json(reason->why) : Json()},
                            {"remedy", reason ? Json(reason->remedy) : Json()}});
    }
    const Refusal refusal = pod.refusal.value_or(Refusal());
    Json free = Json::array();
    for (const auto& [node, cpus] : refusal.free) free.push_back({{"node", node}, {"cpus", cpus.str()}});
    pods.push_back({{"namespace", pod.namespace_name},
                    {"name", pod.name},
                    {"error", pod.refusal ? Json(refusal.str()) : Json()},
                    {"free", std::move(free)},
                    {"remedy", refusal.remedy.empty() ? Json() : Json(refusal.remedy)},
                    {"request_milli", pod.request_milli},
                    {"holds", pod.holds.str()},
                    {"containers", std::move(containers)}});
  }
  return dump(
      {{"pods", std::move(pods)}, {"shared", simulation.shared.str()}, {"warnings", to_json(simulation.warnings)}});
}

}  // namespace coreward
