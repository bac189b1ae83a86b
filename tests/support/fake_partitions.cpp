// The fake kernel's cpuset partitions on v2, with the faults of the real ones. It has remote partitions and those
// directly below the root, but none inside another.
#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "support/fake_kernel.h"
#include "topology/base/path.h"

namespace coreward {
namespace {

constexpr const char* kBadList = "Invalid cpu list in cpuset.cpus.exclusive";
constexpr const char* kHousekeeping = "partition config conflicts with housekeeping setup";
// The kernel also puts this in place of the true reason when a write to a list has ended a partition.
constexpr const char* kNoParent = "Parent is not a partition root";

}  // namespace

const FakeKernel::Partition& FakeKernel::partition_of(const std::string& path) const {
  static const Partition member;
  const auto found = partitions_.find(path);
  return found != partitions_.end() ? found->second : member;
}

std::set<std::string> FakeKernel::siblings_of(const std::string& path) const {
  std::set<std::string> siblings = folders_.at(parent_of(path)).children;
  siblings.erase(path);
  return siblings;
}

// Whether it or a cgroup below it has a task, leaving out the partitions below it.
bool FakeKernel::is_populated(const std::string& path, const std::string& except) const {
  const Folder& folder = folders_.at(path);
  return !folder.tasks.empty() || std::ranges::any_of(folder.children, [&](const std::string& child) {
    return child != except && !partition_of(child).is_valid() && is_populated(child);
  });
}

// What it asks for as a partition.
CpuSet FakeKernel::claim_of(const std::string& path, const Partition& partition) const {
  return partition.exclusive.empty() ? own_cpus(path) : partition.exclusive;
}

// What it can pass on to a partition below it.
CpuSet FakeKernel::granted_to(const std::string& path) const {
  return path == kTop ? CpuSet::range(0, 7) : partition_of(path).exclusive & granted_to(parent_of(path));
}

// What it gets as a partition.
CpuSet FakeKernel::available_to(const std::string& path) const {
  CpuSet cpus = claim_of(path, partition_of(path)) & granted_to(parent_of(path));
  for (const std::string& sibling : siblings_of(path))
    cpus -= partition_of(sibling).exclusive | partition_of(sibling).held;
  return cpus;
}

CpuSet FakeKernel::lost_cpus() const {
  CpuSet lost = partitioned_;
  for (const auto& [path, partition] : partitions_) lost -= partition.held;
  return lost;
}

std::optional<std::string> FakeKernel::partition_file(const std::string& path, std::string_view name) const {
  const Partition& partition = partition_of(path);
  if (path != kTop && name == "cpuset.cpus.partition") {
    if (!partition.fault) return partition.type + "\n";
    return partition.type +
           (partition.fault->empty() ? " invalid\n" : fmt::format(" invalid ({})\n", *partition.fault));
  }
  if (release_ == Linux::k6_1) return std::nullopt;
  if (path == kTop) {
    if (name != "cpuset.cpus.isolated") return std::nullopt;
    CpuSet isolated = boot_isolated;
    for (const auto& [other_path, other] : partitions_) {
      if (other.type == "isolated") isolated |= other.held;
    }
    return isolated.str() + "\n";
  }
  if (name == "cpuset.cpus.exclusive") return partition.exclusive.str() + "\n";
  if (name == "cpuset.cpus.exclusive.effective") return (partition.held | granted_to(path)).str() + "\n";
  return std::nullopt;
}

bool FakeKernel::conflicts_with_sibling(const std::string& path, const Partition& trial) const {
  const auto swallows = [&](const Partition& one, const std::string& other) {
    return !own_cpus(other).empty() && one.exclusive.includes(own_cpus(other));
  };
  return std::ranges::any_of(siblings_of(path), [&](const std::string& sibling) {
    const Partition& other = partition_of(sibling);
    if (trial.exclusive.intersects(other.exclusive | other.held)) return true;
    if (release_ == Linux::k7_2) return swallows(trial, sibling);
    if (trial.is_valid() || other.is_valid()) return claim_of(path, trial).intersects(claim_of(sibling, other));
    return (other.exclusive.empty() && swallows(trial, sibling)) || (trial.exclusive.empty() && swallows(other, path));
  });
}

int FakeKernel::write_exclusive(const std::string& path, std::string_view text) {
  const Result<CpuSet> cpus = CpuSet::parse(text);
  if (!cpus) return EINVAL;
  if (!CpuSet::range(0, 7).includes(*cpus)) return ERANGE;
  Partition trial = partition_of(path);
  if (trial.exclusive == *cpus) return 0;
  trial.exclusive = *cpus;
  if (conflicts_with_sibling(path, trial)) return EINVAL;
  partitions_[path] = trial;
  if (cpus->empty() && release_ == Linux::k6_12 && !trial.held.empty()) invalidate(path, kNoParent);
  check_partition(path);
  for (const auto& [below, partition] : partitions_) {
    if (is_within(below, path) && !partition.held.empty()) resize_partition(below);
  }
  count_crash();
  return 0;
}

int FakeKernel::write_partition(const std::string& path, std::string_view type) {
  if (type != "member" && type != "root" && type != "isolated") return EINVAL;
  const auto is_nested = [&](const auto& other) {
    return other.first != path && other.second.is_valid() &&
           (is_within(other.first, path) || is_within(path, other.first));
  };
  if (type != "member" && std::ranges::any_of(partitions_, is_nested)) return EOPNOTSUPP;
  Partition& partition = partitions_[path];
  const bool was_valid = partition.is_valid();
  if (was_valid && partition.type == type) return 0;
  partition.type = type;
  partition.fault.reset();
  if (type == "member") {
    release(partition);
    return 0;
  }
  if (!was_valid) {
    partition.fault = start_partition(path);
  } else if (release_ == Linux::k7_2 && type == "root" && partition.held.intersects(boot_isolated)) {
    partition.fault = kHousekeeping;
  }
  // A refusal gives back nothing that it held before.
  partition.is_evicted = partition.fault.has_value();
  count_crash();
  return 0;
}

// Returns why it cannot be one.
std::optional<std::string> FakeKernel::start_partition(const std::string& path) {
  Partition& partition = partitions_.at(path);
  const bool is_remote = parent_of(path) != kTop;
  if (release_ == Linux::k6_1 && is_remote) return kNoParent;
  if (release_ != Linux::k7_2 && conflicts_with_sibling(path, partition))
    return "Cpu list in cpuset.cpus not exclusive";
  const CpuSet cpus = available_to(path);
  if (!cpus.intersects(online_) || cpus.includes(effective_cpus(kTop))) return kBadList;
  if (is_remote && cpus.intersects(partitioned_)) return kBadList;
  if (release_ == Linux::k7_2 && partition.type == "root" && cpus.intersects(boot_isolated)) return kHousekeeping;
  partition.held = cpus;
  partitioned_ |= cpus;
  return std::nullopt;
}

// The kernel checks this only on a write to one of the partition's own lists.
void FakeKernel::check_partition(const std::string& path) {
  const Partition& partition = partition_of(path);
  if (partition.held.empty()) return;
  const CpuSet cpus = available_to(path);
  const std::string parent = parent_of(path);
  if ((partition.type == "root" && cpus.intersects(boot_isolated)) ||
      (cpus.includes(effective_cpus(parent)) && is_populated(parent, path)) ||
      (!cpus.intersects(online_) && is_populated(path)))
    invalidate(path, kNoParent);
}

void FakeKernel::resize_partition(const std::string& path) {
  Partition& partition = partitions_.at(path);
  const CpuSet cpus = available_to(path);
  const CpuSet added = cpus - partition.held;
  if (cpus.empty() || added.intersects(partitioned_) || added.includes(effective_cpus(kTop)))
    return invalidate(path, kNoParent);
  partitioned_ = (partitioned_ - partition.held) | cpus;
  partition.held = cpus;
}

void FakeKernel::invalidate(const std::string& path, const char* reason) {
  partitions_.at(path).fault = reason;
  release(partitions_.at(path));
  on_inotify(path + "/cpuset.cpus.partition");
}

void FakeKernel::release(Partition& partition) {
  partitioned_ -= partition.held;
  partition.held = {};
}

void FakeKernel::follow_cpus_write(const std::string& path) {
  for (auto& [other_path, other] : partitions_) {
    if (release_ == Linux::k7_2 || other_path == path || parent_of(other_path) != parent_of(path)) continue;
    if (!other.is_valid() || !claim_of(path, partition_of(path)).intersects(other.held)) continue;
    // A remote partition becomes invalid for no stated reason, and yet keeps its CPUs.
    other.fault = "";
    if (parent_of(path) == kTop) release(other);
    on_inotify(other_path + "/cpuset.cpus.partition");
  }
  check_partition(path);
  const Partition& partition = partition_of(path);
  if (partition.held.empty() || !partition.exclusive.empty()) return;
  // A remote partition without an exclusive list follows cpuset.cpus, but the root cgroup does not learn of it.
  const CpuSet known_to_root = partitioned_;
  resize_partition(path);
  if (partition.is_valid() && parent_of(path) != kTop) partitioned_ = known_to_root;
}

bool FakeKernel::is_kept_online(int cpu) const {
  return release_ == Linux::k6_12 && std::ranges::any_of(partitions_, [&](const auto& entry) {
           return entry.second.type == "root" && (entry.second.held & online_) == CpuSet{cpu};
         });
}

void FakeKernel::follow_hotplug() {
  const bool is_root_starved = partitioned_.includes(online_);
  for (const auto& [path, partition] : partitions_) {
    if (!partition.held.empty() && (is_root_starved || (!partition.held.intersects(online_) && is_populated(path))))
      invalidate(path, "No cpu available due to hotplug");
  }
  count_crash();
}

// At and below a folder that goes. The CPUs that an invalid one holds are lost.
void FakeKernel::end_partitions(const std::string& path) {
  for (auto& [below, partition] : partitions_) {
    if (is_within(below, path) && partition.is_valid()) release(partition);
  }
  std::erase_if(partitions_, [&](const auto& entry) { return is_within(entry.first, path); });
}

// Linux 6.12 and 7.2 dereference a null pointer when a `root` partition leaves the root cgroup only CPUs of isolcpus=.
// No test can hold the fake to that, and it counts an `isolated` one too.
void FakeKernel::count_crash() {
  if (!partitioned_.empty() && boot_isolated.includes(effective_cpus(kTop))) ++harms;
}

}  // namespace coreward
