#include "agent/inputs/node/host_memory.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <fmt/core.h>

#include "cgroupfs/pressure.h"
#include "policy/memory_need.h"
#include "topology/base/path.h"
#include "topology/base/text.h"
#include "topology/membership.h"
#include "topology/process.h"

namespace coreward {
namespace {

// The kernel cuts a process's name to 15 characters.
constexpr std::array kVitalNames{"kubelet",         "k3s-server", "k3s-agent", "rke2",    "containerd",
                                 "containerd-shim", "crio",       "conmon",    "dockerd", "cri-dockerd",
                                 "systemd-journal", "sshd",       "dropbear"};
// A daemon is among the first processes of its cgroup, and the rest may be thousands.
constexpr std::size_t kMostProcesses = 32;
constexpr double kLeastStallPercent = 0.1;

// Adds one process of each vital name in the cgroup, and those below it.
Result<void> find_daemons(const Node& node, const std::vector<CgroupName>& pods, const std::string& path,
                          std::vector<VitalDaemon>& found) {
  // A login has an sshd of its own, and any other scope is a container's or a job's.
  const bool is_passing = path == "/user.slice" || (path.ends_with(".scope") && path != kInitScope);
  if (is_passing || path.ends_with(".mount") || std::ranges::count(pods, path, &CgroupName::path) > 0) return {};
  const std::string folder = node.hierarchy.folder(Controller::kMemory, path);
  std::vector<int> pids =
      path.empty() ? std::vector<int>() : TRY(read_ids(node.root, folder, "cgroup.procs", Reach::kFolder));
  pids.resize(std::min(pids.size(), kMostProcesses));
  std::set<std::string> names;
  for (const int pid : pids) {
    const std::string name = TRY(find_process(node.root, pid)).value_or(Process()).name;
    if ((pid != 1 && !is_among(kVitalNames, name)) || !names.insert(name).second) continue;
    // A container outside Kubernetes may run an sshd of its own.
    if (!is_in_pid_namespace(TRY(read_process_file(node.root, pid, "status")).value_or("")))
      found.push_back({pid, path});
  }
  for (const std::string& child : TRY(child_folders(node.root, folder)))
    TRY(find_daemons(node, pods, fmt::format("{}/{}", path, child), found));
  return {};
}

// The bytes of code and other files that the daemons of each cgroup have mapped.
using MappedCode = std::map<std::string, std::uint64_t>;

// The search takes a file or two for each unit, so it is repeated only when a daemon has ended.
Result<MappedCode> read_mapped_code(const Node& node, const std::vector<CgroupName>& pods) {
  const bool is_fresh = !node.vital_daemons;
  if (is_fresh) {
    std::vector<VitalDaemon> found;
    TRY(find_daemons(node, pods, "", found));
    node.vital_daemons = std::move(found);
  }
  MappedCode code;
  for (const VitalDaemon& daemon : *node.vital_daemons) {
    const std::optional<std::string> status = TRY(read_process_file(node.root, daemon.pid, "status"));
    if (!status && !is_fresh) {
      node.vital_daemons.reset();
      return read_mapped_code(node, pods);
    }
    code[daemon.cgroup] += number_after(status.value_or(""), "RssFile:").value_or(0) * 1024;
  }
  return code;
}

// Nothing if it is in the root cgroup, which takes no floor, or in a login's.
Result<std::optional<std::string>> cgroup_of_process(const Root& root, int pid) {
  std::string path = parse_membership(TRY(read_process_file(root, pid, "cgroup")).value_or("")).memory;
  if (path.empty() || !is_cgroup_path(path) || is_within(path, "/user.slice")) return std::nullopt;
  return path;
}

// A daemon that has just been killed or stopped will be back, so the cgroups that have our floor keep it.
void add_absent_daemons(const Node& node, const UndoLog& log, std::set<std::string>& daemons) {
  const auto exists = [&](const std::string& path) {
    return node.root.exists(node.hierarchy.folder(Controller::kMemory, path));
  };
  for (const auto& [path, cgroup] : log.cgroups) {
    if (log.find({Kind::kMemoryMin, path}) == nullptr) continue;
    const auto is_same_unit = [&name = cgroup.name](const std::string& other) {
      return file_name_of(other) == name.unit;
    };
    // An instance serves one login, and a service may have moved to another slice.
    const bool may_return = path.ends_with(".service") && !has_part(path, '@') && exists(parent_of(path)) &&
                            std::ranges::none_of(daemons, is_same_unit);
    if (may_return || exists(path)) daemons.insert(path);
  }
}

Result<HostMemory::Use> read_use_of(const Node& node, const std::string& path, const MappedCode& code) {
  // After an upgrade a daemon's code is charged to the package manager, and comes back to the daemon under pressure.
  std::uint64_t mapped = 0;
  for (const auto& [cgroup, bytes] : code) mapped += is_within(cgroup, path) ? bytes : 0;
  const std::string folder = node.hierarchy.folder(Controller::kMemory, path);
  HostMemory::Use use;
  use.need =
      memory_need(TRY(read_cgroup_file(node.root, folder + "/memory.stat")).value_or(""), CgroupVersion::kV2, mapped);
  const std::optional<Value> floor =
      row_of(Kind::kMemoryMin).parse(TRY(read_cgroup_file(node.root, folder + "/memory.min")).value_or(""));
  if (floor) use.floor = std::get<std::uint64_t>(*floor);
  // A kernel without pressure figures leaves it to the machine's available memory.
  const std::optional<Pressure> pressure =
      TRY(read_pressure(CgroupFiles{node.root, node.hierarchy, path}, "memory.pressure", "some"));
  use.has_stalled = pressure && pressure->last_300s >= kLeastStallPercent;
  return use;
}

}  // namespace

Result<HostMemory> read_host_memory(const Node& node, const Inputs& inputs) {
  HostMemory memory;
  if (node.hierarchy.is_v1() || !node.hierarchy.has(Controller::kMemory) || !wants_floors(node.own())) return memory;
  if (!node.has_recursive_floors) node.has_recursive_floors = TRY(has_recursive_floors(node.root));
  memory.is_recursive = *node.has_recursive_floors;
  const std::vector<CgroupName> pods = possible_pods_cgroups(inputs);
  const MappedCode code = TRY(read_mapped_code(node, pods));
  for (const auto& [cgroup, bytes] : code) memory.daemons.insert(cgroup);
  if (inputs.kubelet) memory.kubelet = TRY(cgroup_of_process(node.root, inputs.kubelet->pid));
  if (memory.kubelet) memory.daemons.insert(*memory.kubelet);

  const std::string meminfo = node.root.attribute("/proc/meminfo").value_or("");
  memory.is_short =
      number_after(meminfo, "MemAvailable:").value_or(0) <= number_after(meminfo, "MemTotal:").value_or(0) / 10;
  memory.kubelet_is_down = !inputs.kubelet && (inputs.settings.kubelet || inputs.settings.unknown_kubelet);
  if (inputs.undo && (memory.is_short || !inputs.kubelet)) add_absent_daemons(node, *inputs.undo, memory.daemons);

  std::set<std::string> paths;
  for (const std::string& daemon : memory.daemons) {
    // A recursive floor covers all that is below it.
    const std::string top = memory.is_recursive ? topmost_beside(pods, daemon) : "";
    for (std::string& level : levels_of(top.empty() ? daemon : top)) paths.insert(std::move(level));
  }
  const bool has_setting = node.own().system_reserved.memory_min || node.own().kube_reserved.memory_min;
  for (const std::string& named : has_setting ? possible_host_cgroups(inputs) : std::set<std::string>()) {
    for (std::string& level : levels_of(named)) paths.insert(std::move(level));
  }
  for (const std::string& path : paths) memory.cgroups[path] = TRY(read_use_of(node, path, code));
  return memory;
}

}  // namespace coreward
