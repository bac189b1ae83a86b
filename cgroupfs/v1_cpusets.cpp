#include "cgroupfs/v1_cpusets.h"

#include <cerrno>
#include <thread>

#include <fmt/core.h>

#include "cgroupfs/cpuset_move.h"
#include "cgroupfs/files.h"

namespace coreward {
namespace {

std::string file_in(const std::string& folder, const AttributeFile& file) {
  return fmt::format("{}/{}", folder, file.name);
}

Result<CpuSet> read_set(const std::string& path) { return CpuSet::parse(TRY(Root().read(path))); }

Result<std::vector<CpusetNode>> read_tree(const std::string& top, const AttributeFile& file) {
  const CpuSet top_set = TRY(read_set(file_in(top, file)));
  std::vector<CpusetNode> tree{{top, 0, top_set}};
  for (std::size_t parent = 0; parent < tree.size(); ++parent) {
    for (const std::string& name : Root().subdirectories(tree[parent].folder)) {
      std::string folder = fmt::format("{}/{}", tree[parent].folder, name);
      if (Result<CpuSet> set = read_set(file_in(folder, file)))
        tree.push_back({std::move(folder), parent, std::move(*set)});
    }
  }
  return tree;
}

Result<void> widen_ancestors(const Hierarchy& hierarchy, const std::string& cgroup, const AttributeFile& file,
                             const CpuSet& wanted) {
  for (const std::string& level : levels_of(parent_of(cgroup))) {
    const std::string path = file.path(hierarchy, level);
    const CpuSet set = TRY(read_set(path));
    if (!set.includes(wanted)) TRY(write_attribute(path, (set | wanted).str()));
  }
  return {};
}

// Carries on past a refusal, so that the next try has only the latecomers left.
Result<void> write_all(const std::vector<CpusetNode>& tree, const std::vector<CpusetWrite>& writes,
                       const AttributeFile& file) {
  Result<void> outcome;
  for (const CpusetWrite& write : writes) {
    const Result<void> written = write_attribute(file_in(tree[write.node].folder, file), write.set.str());
    if (!written && !cgroup_is_gone(written.error()) && outcome) outcome = written;
  }
  return outcome;
}

}  // namespace

Result<void> fill_v1_cpusets(const Hierarchy& hierarchy, const std::string& cgroup) {
  for (const std::string& level : levels_of(cgroup)) {
    for (const Attribute limit : {Attribute::kMems, Attribute::kCpus}) {
      const AttributeFile& file = file_for(CgroupVersion::kV1, limit);
      const std::string path = file.path(hierarchy, level);
      if (!TRY(read_set(path)).empty()) continue;
      const CpuSet inherited = TRY(read_set(file.path(hierarchy, parent_of(level))));
      TRY(write_attribute(path, inherited.str()));
    }
  }
  return {};
}

Result<void> move_v1_cpuset(const Hierarchy& hierarchy, const std::string& cgroup, const Goal& goal,
                            const std::vector<CpuSet>& followed) {
  constexpr int kTries = 20;
  const AttributeFile& file = *goal.file;
  CpuSet wanted = std::get<CpuSet>(goal.value);
  if (goal.restoring) {
    // Giving a cgroup back is no reason to widen a parent that stays pinned.
    const CpuSet allowed = TRY(read_set(file.path(hierarchy, parent_of(cgroup))));
    wanted = wanted.intersects(allowed) ? wanted & allowed : allowed;
  }
  TRY(widen_ancestors(hierarchy, cgroup, file, wanted));

  // A pod that is created meanwhile copies the old set, and makes its parent's shrinking fail with EBUSY.
  Result<void> outcome;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const std::vector<CpusetNode> tree = TRY(read_tree(hierarchy.folder(Controller::kCpuset, cgroup), file));
    const std::vector<CpusetWrite> writes = order_cpuset_move(tree, wanted, followed);
    if (writes.empty()) return {};
    outcome = write_all(tree, writes, file);
    if (outcome) continue;
    if (outcome.error().error_number != EBUSY && outcome.error().error_number != EACCES) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2 * attempt));
  }
  return outcome;
}

Result<std::optional<CpuSet>> refill_v1_cpuset(const Hierarchy& hierarchy, const std::string& cgroup,
                                               const CpuSet& online, const CpuSet& returned) {
  if (!hierarchy.has(Controller::kCpuset)) return std::nullopt;
  const AttributeFile& file = file_for(CgroupVersion::kV1, Attribute::kCpus);
  const Result<CpuSet> set = read_set(file.path(hierarchy, cgroup));
  if (!set || set->includes(online) || !(*set | returned).includes(online)) return std::nullopt;
  TRY(move_v1_cpuset(hierarchy, cgroup, {&file, online}, {*set}));
  return std::optional(*set);
}

}  // namespace coreward
