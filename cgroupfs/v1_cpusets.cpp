#include "cgroupfs/v1_cpusets.h"

#include <cerrno>

#include <fmt/core.h>

#include "cgroupfs/cpuset_move.h"

namespace coreward {
namespace {

std::string file_in(const std::string& folder, const KindRow& row) { return folder + "/" + row.file; }

Result<CpuSet> read_set(const Kernel& kernel, const std::string& path) {
  return CpuSet::parse(TRY(kernel.root().read(path)));
}

Result<std::vector<CpusetNode>> read_tree(const Kernel& kernel, const std::string& top, const KindRow& row) {
  const CpuSet top_set = TRY(read_set(kernel, file_in(top, row)));
  std::vector<CpusetNode> tree{{top, 0, top_set}};
  for (std::size_t parent = 0; parent < tree.size(); ++parent) {
    for (const std::string& name : TRY(child_folders(kernel.root(), tree[parent].folder))) {
      std::string folder = fmt::format("{}/{}", tree[parent].folder, name);
      Result<CpuSet> set = read_set(kernel, file_in(folder, row));
      if (!set && !cgroup_is_gone(set.error())) return Failure(set.error());
      if (set) tree.push_back({std::move(folder), parent, std::move(*set)});
    }
  }
  return tree;
}

// An ancestor inside the pods cgroup gets all of its parent's set, so that it follows the parent's next move too.
Result<void> widen_ancestors(Kernel& kernel, const std::string& cgroup, const KindRow& row, const CpuSet& wanted,
                             bool is_container) {
  CpuSet above;
  for (const std::string& level : levels_of(parent_of(cgroup))) {
    const std::string path = kernel.hierarchy().path(row.kind, level);
    const CpuSet set = TRY(read_set(kernel, path));
    const CpuSet widened = set.includes(wanted) ? set : set | wanted | above;
    if (widened != set) TRY(kernel.write_attribute(path, widened.str()));
    if (is_container) above = widened;
  }
  return {};
}

// Carries on past a refusal, so that the next try has only the latecomers left.
Result<void> write_all(Kernel& kernel, const std::vector<CpusetNode>& tree, const std::vector<CpusetWrite>& writes,
                       const KindRow& row) {
  Result<void> outcome;
  for (const CpusetWrite& write : writes) {
    const Result<void> written = kernel.write_attribute(file_in(tree[write.node].folder, row), write.set.str());
    if (!written && !cgroup_is_gone(written.error()) && outcome) outcome = written;
  }
  return outcome;
}

}  // namespace

Result<void> fill_v1_cpusets(Kernel& kernel, const std::string& cgroup) {
  for (const std::string& level : levels_of(cgroup)) {
    for (const Kind kind : {Kind::kMems, Kind::kCpus}) {
      const std::string path = kernel.hierarchy().path(kind, level);
      if (!TRY(read_set(kernel, path)).empty()) continue;
      const CpuSet inherited = TRY(read_set(kernel, kernel.hierarchy().path(kind, parent_of(level))));
      TRY(kernel.write_attribute(path, inherited.str()));
    }
  }
  return {};
}

Result<void> move_v1_cpuset(Kernel& kernel, const Desired& want, const std::vector<CpuSet>& followed,
                            bool is_container) {
  constexpr int kTries = 20;
  const std::string& cgroup = want.resource.subject;
  const KindRow& row = kernel.hierarchy().row(want.kind());
  CpuSet wanted = want.cpus();
  if (want.restoring) {
    // Restoring a cgroup is no reason to widen a parent that stays pinned.
    const CpuSet allowed = TRY(read_set(kernel, kernel.hierarchy().path(row.kind, parent_of(cgroup))));
    wanted = wanted.intersects(allowed) ? wanted & allowed : allowed;
  }
  TRY(widen_ancestors(kernel, cgroup, row, wanted, is_container));

  // A pod that is created meanwhile copies the old set, and makes its parent's shrinking fail with EBUSY.
  Result<void> outcome;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const std::vector<CpusetNode> tree =
        TRY(read_tree(kernel, kernel.hierarchy().folder(Controller::kCpuset, cgroup), row));
    const std::vector<CpusetWrite> writes = order_cpuset_move(tree, wanted, followed);
    if (writes.empty()) return {};
    outcome = write_all(kernel, tree, writes, row);
    if (outcome) continue;
    if (outcome.error().error_number != EBUSY && outcome.error().error_number != EACCES) break;
    kernel.sleep(std::chrono::milliseconds(2 * attempt));
  }
  return outcome;
}

Changes return_cpus(Kernel& kernel, const Plan& plan, const CpuSet& returned) {
  Changes changes;
  if (!kernel.hierarchy().is_v1() || !kernel.hierarchy().has(Controller::kCpuset) || returned.empty()) return changes;
  for (const Cgroup& cgroup : plan.cgroups) {
    if (plan.find(Kind::kCgroup, cgroup.name.path) == nullptr) continue;
    for (const std::string& level : levels_of(cgroup.name.path)) {
      if (plan.find(Kind::kCpus, level) != nullptr) break;
      const Result<CpuSet> set = read_set(kernel, kernel.hierarchy().path(Kind::kCpus, level));
      // One that lacks other CPUs too was narrowed by somebody.
      if (!set || set->includes(plan.online) || !(*set | returned).includes(plan.online)) continue;
      const Change change{{Kind::kCpus, level}, row_of(Kind::kCpus).file, set->str(), plan.online.str()};
      changes.push_back(change.after(move_v1_cpuset(kernel, {change.resource, plan.online}, {*set})));
    }
  }
  return changes;
}

}  // namespace coreward
