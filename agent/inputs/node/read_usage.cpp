#include "agent/inputs/node/read_usage.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "cgroupfs/cgroup_files.h"
#include "cgroupfs/pressure.h"
#include "policy/memory_need.h"
#include "policy/plan/host_cgroups.h"
#include "policy/plan/unknown.h"
#include "topology/membership.h"
#include "topology/process.h"

namespace coreward {
namespace {

// Each of these gives nothing where the kernel does not count, and fails if a file is there but cannot be used.
struct UsageFiles {
  const Node& node;
  const std::string& cgroup;

  Result<Figure> memory() const {
    return read(in(Controller::kMemory), "memory.stat",
                [&](std::string_view stat) { return memory_need(stat, node.hierarchy.version()); });
  }
  Result<Figure> pids() const { return read(in(Controller::kPids), "pids.current", as_count); }
  Result<Figure> cpu_microseconds() const {
    const Figure unified =
        TRY(read(in_unified(), "cpu.stat", [](std::string_view stat) { return number_after(stat, "usage_usec"); }));
    if (unified || !node.hierarchy.is_v1()) return unified;
    // Where cpuacct is mounted together with cpu, this is a link to that mount.
    const Figure nanoseconds = TRY(read("/sys/fs/cgroup/cpuacct" + cgroup, "cpuacct.usage", as_count));
    return nanoseconds ? Figure(*nanoseconds / 1000) : std::nullopt;
  }
  Figure stalled(const char* file, std::string_view who) const {
    const Result<std::optional<Pressure>> pressure = read_pressure({node.root, node.hierarchy, cgroup}, file, who);
    return pressure && *pressure ? (*pressure)->total_microseconds : std::nullopt;
  }

  static Figure as_count(std::string_view text) { return parse_integer<std::uint64_t>(text); }
  std::string in(Controller controller) const {
    return node.hierarchy.is_v1() && !node.hierarchy.has(controller) ? "" : node.hierarchy.folder(controller, cgroup);
  }
  // A hybrid node has a v2 tree without controllers, which still counts CPU time.
  std::string in_unified() const {
    return node.hierarchy.is_v1() ? "/sys/fs/cgroup/unified" + cgroup : in(Controller::kCpu);
  }
  template <class Parse>
  Result<Figure> read(const std::string& folder, const char* name, Parse parse) const {
    if (folder.empty()) return Figure();
    const std::string file = folder + "/" + name;
    const std::optional<std::string> text = TRY(read_cgroup_file(node.root, file));
    const Figure figure = text ? parse(*text) : std::nullopt;
    if (text && !figure) return system_failure("cannot read " + printable(file));
    return figure;
  }
};

// A mount's cgroup is empty but for a moment. A name with a colon is a container's, under the wrong cgroup driver.
bool may_hold_host_tasks(std::string_view name) {
  return !name.ends_with(".mount") && !name.starts_with("kubepods") && !has_part(name, ':');
}

// The cgroups beside the pods cgroup and beside each of its ancestors. Together they hold all that is no pod.
Result<std::set<std::string>> list_cgroups_beside(const Node& node, const CgroupName& pods) {
  std::set<std::string> cgroups;
  for (const std::string& level : levels_of(pods.path)) {
    const std::string parent = parent_of(level);
    const UsageFiles files{node, parent};
    const std::string folder =
        files.in(node.hierarchy.has(Controller::kMemory) ? Controller::kMemory : Controller::kPids);
    if (folder.empty()) break;
    const std::vector<std::string> names = TRY(child_folders(node.root, folder));
    for (const std::string& name : names) {
      const std::string path = fmt::format("{}/{}", parent, name);
      if (may_hold_host_tasks(name) && topmost_beside({pods}, path) == path) cgroups.insert(path);
    }
  }
  return cgroups;
}

bool has_cgroup(const Node& node, const std::string& cgroup) {
  return std::ranges::any_of(node.hierarchy.folders(cgroup),
                             [&](const std::string& folder) { return node.root.exists(folder); });
}

// The cgroup that each reservation is meant for. Where none is named, that is the kubelet's, and system.slice.
Result<std::map<Role, std::string>> find_reserved_cgroups(const Node& node, const Decision& decision,
                                                          const CgroupName& pods,
                                                          const std::set<std::string>& topmost) {
  std::map<Role, std::string> cgroups;
  if (has_cgroup(node, pods.path)) cgroups[Role::kPods] = pods.path;
  for (const Role role : {Role::kKubeReserved, Role::kSystemReserved}) {
    const std::string path =
        home_of_reservation(role, decision.settings, {decision.driver.value, systemd_is_init(node.root)}).path;
    if (!path.empty() && path != pods.path && has_cgroup(node, path)) cgroups[role] = path;
  }
  if (const std::optional<KubeletRun>& kubelet = node.config.kubelet_run) {
    const Membership its = parse_membership(TRY(read_process_file(node.root, kubelet->pid, "cgroup")).value_or(""));
    for (const std::string& path : {its.memory, its.path}) {
      if (const std::string top = topmost_beside({pods}, path); topmost.contains(top))
        cgroups.emplace(Role::kKubeReserved, top);
    }
  }
  if (topmost.contains(kSystemSlice)) {
    for (const Role role : {Role::kKubeReserved, Role::kSystemReserved}) cgroups.emplace(role, kSystemSlice);
  }
  return cgroups;
}

// What each role has. For the pods that is what the others leave. Empty if the kubelet's settings are unknown.
std::map<Role, Figures> find_reservations(const Node& node, const Decision& decision, const CgroupName& pods) {
  const Plan& plan = decision.in_force;
  Diagnostics ignored;
  const Result<Budget> budget = make_budget(node.machine, decision.settings, plan.pools, plan.baseline, ignored);
  if (!budget || plan.kubelet_is_unknown) return {};
  Figures kube;
  Figures system;
  for (const Measure& measure : kMeasures) {
    kube.*measure.figure = figure_of(amount_for(budget->kube, measure.limit), measure);
    system.*measure.figure = figure_of(amount_for(budget->system, measure.limit), measure);
  }
  Figures left{.memory = plan.allocatable.memory_bytes, .cpu = plan.allocatable.cpu_milli};
  if (const Figure& capacity = plan.baseline.pids) {
    // Where nobody reserves any, the host still has those that the pods' limit leaves.
    const Figure limit = CgroupFiles{node.root, node.hierarchy, pods.path}.limit(Kind::kPids);
    if (kube.pids == 0U && system.pids == 0U && limit) system.pids = *capacity - std::min(*capacity, *limit);
    left.pids = *capacity - std::min(*capacity, kube.pids.value_or(0) + system.pids.value_or(0));
  }
  return {{Role::kKubeReserved, kube}, {Role::kSystemReserved, system}, {Role::kPods, left}};
}

void add_known(Figures& sum, const Figures& part) {
  for (const Measure& measure : kMeasures) {
    Figure& total = sum.*measure.figure;
    if (const Figure& figure = part.*measure.figure) total = total.value_or(0) + *figure;
  }
}

Figure millicores_since(const NodeUsage& earlier, const CgroupUsage& now, std::chrono::microseconds elapsed) {
  const auto before = std::ranges::find(earlier.cgroups, now.path, &CgroupUsage::path);
  if (before == earlier.cgroups.end() || elapsed.count() <= 0) return std::nullopt;
  const Figure& from = before->cpu_microseconds;
  const Figure& to = now.cpu_microseconds;
  // A cgroup that was made anew counts from 0 again.
  if (!from || !to || *to < *from) return std::nullopt;
  return (*to - *from) * 1000 / static_cast<std::uint64_t>(elapsed.count());
}

}  // namespace

Result<NodeUsage> read_usage(const Node& node, const Decision& decision, const NodeUsage& earlier,
                             std::chrono::microseconds elapsed) {
  const std::optional<CgroupName>& planned = decision.in_force.pods_cgroup;
  const CgroupName pods = planned ? *planned : locate_pods(node).pods_cgroup;
  const std::set<std::string> topmost = TRY(list_cgroups_beside(node, pods));
  const std::map<Role, std::string> meant_for = TRY(find_reserved_cgroups(node, decision, pods, topmost));
  std::set<std::string> paths = topmost;
  for (const auto& [role, path] : meant_for) paths.insert(path);

  NodeUsage usage;
  std::vector<Measure> unreadable;
  for (const std::string& path : paths) {
    const auto take = [&](const Measure& measure, const Result<Figure>& figure) {
      if (!figure) usage.warnings.push_back({kNodeUnreadable, figure.error().message});
      if (!figure && topmost.contains(path)) unreadable.push_back(measure);
      return figure.value_or(std::nullopt);
    };
    const UsageFiles files{node, path};
    CgroupUsage& cgroup = usage.cgroups.emplace_back();
    cgroup.path = path;
    cgroup.cpu_microseconds = take(kCpuMeasure, files.cpu_microseconds());
    cgroup.used = {.memory = take(kMemoryMeasure, files.memory()),
                   .cpu = millicores_since(earlier, cgroup, elapsed),
                   .pids = take(kPidsMeasure, files.pids())};
    cgroup.stalled_microseconds = {.memory = files.stalled("memory.pressure", "full"),
                                   .cpu = files.stalled("cpu.pressure", "some")};
    if (topmost.contains(path)) add_known(usage.host.used, cgroup.used);
  }
  // A sum that lacks a part would pass for a small use.
  for (const Measure& measure : unreadable) (usage.host.used.*measure.figure).reset();

  const std::map<Role, Figures> reservations = find_reservations(node, decision, pods);
  for (const auto& [role, reserved] : reservations) {
    if (role != Role::kPods) add_known(usage.host.reserved, reserved);
  }
  for (CgroupUsage& cgroup : usage.cgroups) {
    for (const auto& [role, path] : meant_for) {
      if (path != cgroup.path) continue;
      cgroup.role = role;
      if (!reservations.empty()) add_known(cgroup.reserved, reservations.at(role));
    }
    if (!cgroup.role && !reservations.empty()) cgroup.reserved = {.memory = 0, .cpu = 0, .pids = 0};
  }
  std::ranges::stable_partition(usage.cgroups, [](const CgroupUsage& one) { return one.role != Role::kPods; });
  return usage;
}

Figures read_memory_and_pids(const Node& node, const std::string& cgroup) {
  const UsageFiles files{node, cgroup};
  return {.memory = files.memory().value_or(std::nullopt), .pids = files.pids().value_or(std::nullopt)};
}

}  // namespace coreward
