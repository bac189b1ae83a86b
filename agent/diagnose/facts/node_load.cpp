#include "agent/diagnose/facts/node_load.h"

#include <set>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "topology/process.h"

namespace coreward {
namespace {

// Deep enough for a service in nested slices. What lies deeper still counts in its ancestors.
constexpr int kDeepestHostLevel = 6;

// A cgroup that is named like the pods' belongs to another driver or another cluster, and not to the host.
Result<std::set<std::string>> cgroups_beside(const Root& root, const Hierarchy& hierarchy, const std::string& pods,
                                             std::set<std::string>& named_like_pods) {
  std::set<std::string> all;
  std::set<std::string> parents{""};
  for (int depth = 0; depth < kDeepestHostLevel; ++depth) {
    std::set<std::string> children;
    for (const std::string& parent : parents) {
      for (const std::string& folder : hierarchy.folders(parent)) {
        for (const std::string& name : TRY(child_folders(root, folder))) {
          std::string path = fmt::format("{}/{}", parent, name);
          if (path == pods) continue;
          (is_within(pods, path) || !has_part(name, "kubepods") ? children : named_like_pods).insert(std::move(path));
        }
      }
    }
    all.insert(children.begin(), children.end());
    parents = std::move(children);
  }
  return all;
}

// cgroup v1 counts a kill only in the victim's cgroup, although the limit may be that of an ancestor.
void pass_kills_to_limits(std::map<std::string, CgroupLoad>& host) {
  for (const auto& [path, victim] : host) {
    auto limited = host.find(path);
    while (limited != host.end() && !limited->second.memory.limit) limited = host.find(parent_of(limited->first));
    if (limited != host.end() && limited->first != path) limited->second.memory.refusals += victim.oom_kills;
  }
}

}  // namespace

std::optional<std::uint64_t> NodeLoad::meminfo_bytes(const char* key) const {
  const std::optional<std::uint64_t> kibibytes = number_after(meminfo.value_or(""), key);
  return kibibytes ? std::optional(*kibibytes * 1024) : std::nullopt;
}

std::optional<std::uint64_t> NodeLoad::used_by_host(Kind kind) const {
  std::optional<std::uint64_t> sum;
  for (const auto& [path, cgroup] : host) {
    const auto parent = host.find(parent_of(path));
    const std::optional<std::uint64_t> used = cgroup.used(kind);
    if (used && (parent == host.end() || !parent->second.used(kind))) sum = sum.value_or(0) + *used;
  }
  return sum;
}

std::uint64_t NodeLoad::floor_above(const std::string& path) const {
  const std::string top = path.substr(0, path.find('/', 1));
  return host.contains(top) ? host.at(top).memory_min : above_pods.contains(top) ? above_pods.at(top).memory_min : 0;
}

Result<void> NodeLoad::is_legible() const {
  for (const auto* const cgroups : {&above_pods, &host}) {
    for (const auto& [path, cgroup] : *cgroups) TRY(cgroup.is_legible);
  }
  return pods.is_legible;
}

Result<NodeLoad> read_node_load(const Root& root, const Hierarchy& hierarchy, const std::string& pods_path) {
  NodeLoad load;
  load.pods = read_cgroup_load(root, hierarchy, pods_path, /*is_pods_cgroup=*/true);
  for (const std::string& path : TRY(cgroups_beside(root, hierarchy, pods_path, load.named_like_pods))) {
    const bool holds_pods = is_within(pods_path, path);
    (holds_pods ? load.above_pods : load.host)[path] = read_cgroup_load(root, hierarchy, path, holds_pods);
  }
  if (hierarchy.is_v1()) pass_kills_to_limits(load.host);
  load.meminfo = root.read("/proc/meminfo");
  load.threads = count_all_threads(root).value_or(std::nullopt).value_or(0);
  return load;
}

}  // namespace coreward
