#include "agent/diagnose/facts/pod_tree.h"

#include <algorithm>

#include <fmt/core.h>

#include "cgroupfs/container_files.h"

namespace coreward {
namespace {

class TreeReader {
 public:
  TreeReader(const Root& root, const Hierarchy& hierarchy)
      : root_(root),
        hierarchy_(hierarchy),
        names_(read_logged_names(root)),
        tree_(!hierarchy.is_v1() || hierarchy.has(Controller::kCpuset) ? Controller::kCpuset
                                                                       : *hierarchy.controllers().begin()) {}

  std::vector<SeenPod> pods_in(const std::string& top) const {
    std::vector<SeenPod> pods;
    for (const std::string& child : children(top)) {
      const std::string path = fmt::format("{}/{}", top, child);
      if (const std::optional<std::string> uid = pod_uid_in(child)) {
        pods.push_back(read_pod(*uid, path));
        pods.back().guaranteed = true;
        continue;
      }
      for (const std::string& grandchild : children(path)) {
        if (const std::optional<std::string> uid = pod_uid_in(grandchild))
          pods.push_back(read_pod(*uid, fmt::format("{}/{}", path, grandchild)));
      }
    }
    return pods;
  }

  bool can_list(const std::string& cgroup) const {
    const Result<std::vector<DirectoryEntry>> entries = root_.list(hierarchy_.folder(tree_, cgroup));
    return entries || is_absent(entries.error());
  }

 private:
  std::vector<std::string> children(const std::string& cgroup) const {
    return root_.subdirectories(hierarchy_.folder(tree_, cgroup));
  }

  SeenPod read_pod(const std::string& uid, const std::string& path) const {
    Result<void> read_status;
    const CgroupFiles files{root_, hierarchy_, path, &read_status};
    SeenPod pod{.uid = uid, .cgroup = path, .request = request_of(files), .quota = read_quota(files)};
    pod.footprint = read_footprint({root_, hierarchy_, path});
    if (const auto named = names_.pods.find(uid); named != names_.pods.end())
      std::tie(pod.namespace_name, pod.name) = named->second;
    for (const std::string& child : children(path)) {
      const CgroupFiles own{root_, hierarchy_, fmt::format("{}/{}", path, child), &read_status};
      // An empty cgroup is a stopped container, unless it has a child: crun keeps the processes one level down.
      if (child.starts_with("crio-conmon-") || (own.text(tree_, "cgroup.procs") == "" && children(own.path).empty()))
        continue;
      SeenContainer& container = pod.containers.emplace_back();
      container.id = container_id_in(child);
      if (const auto named = names_.containers.find(container.id); named != names_.containers.end())
        container.name = named->second.name;
      container.cgroup = own.path;
      const ContainerFiles limits(root_, hierarchy_, own.path, &read_status);
      if (limits.subgroup()) container.subgroup = limits.subgroup()->path;
      container.cpus = limits.cpuset("cpuset.cpus").value_or(CpuSet());
      container.effective = limits.innermost().effective_cpus().value_or(own.effective_cpus().value_or(CpuSet()));
      container.mems = limits.cpuset("cpuset.mems").value_or(CpuSet());
      for (const CgroupFiles* const level : {&own, &limits.innermost()}) {
        if (const std::optional<std::string> type = level->partition()) container.partitions[level->path] = *type;
      }
      container.quota = read_quota(limits.with_lowest_quota());
      container.pids = read_pids(own);
      if (container.subgroup) {
        const Allowance inner = read_pids(limits.innermost());
        if (inner.limit && inner.limit <= container.pids.limit.value_or(kUnlimited)) container.pids = inner;
      }
    }
    pod.is_legible = read_status;
    // The pause container is the only one for which the kubelet keeps no log.
    const bool any_named =
        std::ranges::any_of(pod.containers, [](const SeenContainer& one) { return !one.name.empty(); });
    for (SeenContainer& container : pod.containers) container.is_sandbox = any_named && container.name.empty();
    return pod;
  }

  const Root& root_;
  const Hierarchy& hierarchy_;
  LoggedNames names_;
  Controller tree_;
};

}  // namespace

// The kubelet's logs are named NAMESPACE_POD_UID and POD_NAMESPACE_CONTAINER-ID.log, and no part has an underscore.
LoggedNames read_logged_names(const Root& root) {
  LoggedNames names;
  for (const std::string& folder : root.subdirectories("/var/log/pods")) {
    const std::vector<std::string_view> parts = split(folder, '_');
    if (parts.size() == 3) names.pods.emplace(parts[2], std::pair(parts[0], parts[1]));
  }
  for (const DirectoryEntry& link : root.list("/var/log/containers").value_or(std::vector<DirectoryEntry>())) {
    const std::vector<std::string_view> parts = split(link.name, '_');
    std::string_view last = parts.back();
    const std::size_t dash = last.rfind('-');
    if (parts.size() != 3 || dash == std::string_view::npos || !last.ends_with(".log")) continue;
    last.remove_suffix(4);
    names.containers.emplace(last.substr(dash + 1), LoggedNames::Container{.namespace_name = std::string(parts[1]),
                                                                           .pod = std::string(parts[0]),
                                                                           .name = std::string(last.substr(0, dash))});
  }
  return names;
}

std::vector<std::string> logged_containers_of(const Root& root, const SeenPod& pod) {
  return root.subdirectories(fmt::format("/var/log/pods/{}_{}_{}", pod.namespace_name, pod.name, pod.uid));
}

std::optional<std::string> pod_uid_in(std::string_view folder) {
  if (folder.ends_with(".slice")) folder = split(folder.substr(0, folder.size() - 6), '-').back();
  if (!folder.starts_with("pod")) return std::nullopt;
  std::string uid(folder.substr(3));
  std::ranges::replace(uid, '_', '-');
  return uid;
}

Result<std::map<std::string, CpuSet>> read_pods_cpusets(const Root& root, const Hierarchy& hierarchy,
                                                        const CgroupName& pods) {
  std::vector<std::string> paths = levels_of(pods.path);
  for (const CgroupName& qos : qos_cgroups(pods)) paths.push_back(qos.path);
  std::map<std::string, CpuSet> cpusets;
  Result<void> read_status = hierarchy.is_known();
  for (const std::string& path : paths) {
    if (const auto cpus = CgroupFiles{root, hierarchy, path, &read_status}.cpuset("cpuset.cpus")) cpusets[path] = *cpus;
  }
  TRY(read_status);
  return cpusets;
}

std::optional<RequestRange> request_of(const CgroupFiles& pod) {
  // cpu.shares is capped at 256 CPUs, so a larger request cannot be told from the weight.
  constexpr std::int64_t kMostMilliInShares = 256'000;
  const std::optional<std::uint64_t> weight = pod.limit(Kind::kCpuWeight);
  if (!weight) return std::nullopt;
  const KindRow& file = row_of(Kind::kCpuWeight, pod.hierarchy.version());
  const auto first_with = [&](std::uint64_t wanted) {
    std::int64_t low = 0;
    for (std::int64_t high = kMostMilliInShares + 1; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (file.weight_of_milli(middle) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const std::int64_t most = first_with(*weight + 1) - 1;
  if (most < 0 || most >= kMostMilliInShares) return std::nullopt;
  return RequestRange{std::min(first_with(*weight), most), most};
}

std::string SeenPod::label() const { return printable(name.empty() ? "pod " + uid : namespace_name + "/" + name); }

std::string SeenPod::label(const SeenContainer& container) const { return label() + "/" + container.label(); }

std::string SeenContainer::label() const {
  return printable(holds_workload ? "(sandbox)" : is_sandbox ? "(pause)" : name.empty() ? id.substr(0, 12) : name);
}

Result<std::vector<SeenPod>> read_pods(const Root& root, const Hierarchy& hierarchy, const CgroupName& pods) {
  TRY(hierarchy.is_known());
  if (!root.exists("/sys/fs/cgroup") && !hierarchy.is_v1())
    return system_failure("there is no cgroup tree in /sys/fs/cgroup");
  const TreeReader reader(root, hierarchy);
  if (!reader.can_list(pods.path)) return system_failure("cannot list the cgroup " + pods.path);
  return reader.pods_in(pods.path);
}

}  // namespace coreward
