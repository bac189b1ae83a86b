#include "cgroupfs/cpuset_move.h"

#include "topology/base/text.h"

namespace coreward {

std::vector<CpusetWrite> order_cpuset_move(const std::vector<CpusetNode>& tree, const CpuSet& wanted,
                                           const std::vector<CpuSet>& followed) {
  std::vector<CpuSet> ends;
  for (const CpusetNode& node : tree) {
    if (ends.empty()) {
      ends.push_back(wanted);
      continue;
    }
    const CpuSet kept = node.set & ends[node.parent];
    const bool follows = kept.empty() || node.set == tree[node.parent].set || is_among(followed, node.set);
    ends.push_back(follows ? CpuSet(ends[node.parent]) : kept);
  }

  std::vector<CpusetWrite> writes;
  for (std::size_t i = 0; i < tree.size(); ++i) {
    if (!tree[i].set.includes(ends[i])) writes.push_back({i, tree[i].set | ends[i]});
  }
  for (std::size_t i = tree.size(); i-- > 0;) {
    if (!ends[i].includes(tree[i].set)) writes.push_back({i, ends[i]});
  }
  return writes;
}

std::vector<CpuSet> followed_during_move(std::vector<CpuSet> followed, const CpuSet& current, const CpuSet& wanted) {
  const auto add = [&followed](const CpuSet& set) {
    if (!is_among(followed, set)) followed.push_back(set);
  };
  add(current);
  for (const CpuSet& set : std::vector(followed)) add(set | wanted);
  add(wanted);
  return followed;
}

}  // namespace coreward
