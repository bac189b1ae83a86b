#include "agent/inputs/node/host_memory.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "policy/memory_need.h"
#include "topology/base/path.h"
#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

// The kernel cuts a process's name to 15 characters.
constexpr std::array kVitalNames{"kubelet",         "k3s-server", "k3s-agent", "rke2",    "containerd",
                                 "containerd-shim", "crio",       "conmon",    "dockerd", "cri-dockerd",
                                 "systemd-journal", "sshd",       "dropbear"};
// A daemon is among the first processes of its cgroup, and the rest may be thousands.
constexpr std::size_t kMostProcesses = 32;

class DaemonSearch {
 public:
  DaemonSearch(const Node& node, const Inputs& inputs, HostMemory& memory)
      : node_(node), pods_(possible_pods_cgroups(inputs)), memory_(memory) {}

  // Returns whether a daemon is in the cgroup or below it.
  Result<bool> search(const std::string& path) {
    const auto is_pods = [&](const CgroupName& pods) { return pods.path == path; };
    const auto holds_pods = [&](const CgroupName& pods) { return is_within(pods.path, path); };
    // A login has an sshd of its own, and any other scope is a container's or a job's.
    const bool is_passing = path == "/user.slice" || (path.ends_with(".scope") && path != kInitScope);
    if (is_passing || std::ranges::any_of(pods_, is_pods)) return false;
    const std::string folder = node_.hierarchy.folder(Controller::kMemory, path);
    bool is_found = !path.empty() && TRY(has_daemon(folder));
    if (is_found) memory_.daemons.insert(path);
    const bool one_is_enough = memory_.is_recursive && std::ranges::none_of(pods_, holds_pods);
    for (const std::string& child : TRY(child_folders(node_.root, folder))) {
      if (is_found && one_is_enough) break;
      is_found = TRY(search(fmt::format("{}/{}", path, child))) || is_found;
    }
    return is_found;
  }

 private:
  Result<bool> has_daemon(const std::string& folder) const {
    std::vector<int> pids = TRY(read_ids(node_.root, folder, "cgroup.procs", Reach::kFolder));
    pids.resize(std::min(pids.size(), kMostProcesses));
    for (const int pid : pids) {
      if (pid == 1) return true;
      if (!is_among(kVitalNames, TRY(find_process(node_.root, pid)).value_or(Process()).name)) continue;
      // A container outside Kubernetes may run an sshd of its own.
      if (!is_in_pid_namespace(TRY(read_process_file(node_.root, pid, "status")).value_or(""))) return true;
    }
    return false;
  }

  const Node& node_;
  const std::vector<CgroupName> pods_;
  HostMemory& memory_;
};

// Nothing if it is in the root cgroup, which takes no floor, or in a login's.
Result<std::optional<std::string>> cgroup_of_process(const Root& root, int pid) {
  const std::string text = TRY(read_process_file(root, pid, "cgroup")).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view path = line.starts_with("0::") ? line.substr(3) : "";
    if (path.size() > 1 && is_cgroup_path(path) && !is_within(path, "/user.slice")) return std::string(path);
  }
  return std::nullopt;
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

Result<HostMemory::Use> read_use_of(const Node& node, const std::string& path) {
  const std::string folder = node.hierarchy.folder(Controller::kMemory, path);
  HostMemory::Use use;
  use.need = memory_need(TRY(read_cgroup_file(node.root, folder + "/memory.stat")).value_or(""), CgroupVersion::kV2);
  const std::optional<Value> floor =
      row_of(Kind::kMemoryMin).parse(TRY(read_cgroup_file(node.root, folder + "/memory.min")).value_or(""));
  if (floor) use.floor = std::get<std::uint64_t>(*floor);
  // A kernel without pressure figures leaves it to the machine's available memory.
  const std::string pressure = node.root.attribute(folder + "/memory.pressure").value_or("");
  const std::string_view some = split(pressure, '\n').front();
  use.has_stalled = !some.empty() && !has_part(some, "avg300=0.0");
  return use;
}

}  // namespace

Result<HostMemory> read_host_memory(const Node& node, const Inputs& inputs) {
  HostMemory memory;
  if (node.hierarchy.is_v1() || !node.hierarchy.has(Controller::kMemory) || !wants_floors(node.own())) return memory;
  if (!node.has_recursive_floors) node.has_recursive_floors = TRY(has_recursive_floors(node.root));
  memory.is_recursive = *node.has_recursive_floors;
  TRY(DaemonSearch(node, inputs, memory).search(""));
  if (inputs.kubelet) memory.kubelet = TRY(cgroup_of_process(node.root, inputs.kubelet->pid));
  if (memory.kubelet) memory.daemons.insert(*memory.kubelet);

  const std::string meminfo = node.root.attribute("/proc/meminfo").value_or("");
  memory.is_short =
      number_after(meminfo, "MemAvailable:").value_or(0) <= number_after(meminfo, "MemTotal:").value_or(0) / 10;
  if (inputs.undo && (memory.is_short || !inputs.kubelet)) add_absent_daemons(node, *inputs.undo, memory.daemons);

  std::set<std::string> paths = possible_host_cgroups(inputs);
  paths.insert(memory.daemons.begin(), memory.daemons.end());
  for (const std::string& path : paths) {
    for (const std::string& level : levels_of(path)) {
      if (!memory.cgroups.contains(level)) memory.cgroups[level] = TRY(read_use_of(node, level));
    }
  }
  return memory;
}

}  // namespace coreward
