#include "policy/placement/numa_spread.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace coreward {
namespace {

using Nodes = std::vector<std::size_t>;

// The kubelet rounds both the mean and the result. We must too, or ties would be broken differently.
double standard_deviation(const std::vector<int>& free) {
  const auto rounded = [](double value) { return std::round(value * 1000) / 1000; };
  const auto size = static_cast<double>(free.size());
  const double mean = rounded(std::accumulate(free.begin(), free.end(), 0.0) / size);
  double squares = 0;
  for (const int count : free) squares += (count - mean) * (count - mean);
  return rounded(std::sqrt(squares / size));
}

class Search {
 public:
  Search(const std::vector<int>& free, int count, int group) : free_(free), count_(count), group_(group) {}

  std::vector<NodeShare> best_over(int node_count) {
    const int each = count_ / node_count / group_ * group_;
    Nodes candidates;
    for (std::size_t node = 0; node < free_.size(); ++node) {
      if (free_[node] >= each) candidates.push_back(node);
    }
    trials_left_ = kMostSpreadTrials;
    for_each_subset(candidates, static_cast<std::size_t>(node_count),
                    [&](const Nodes& members) { try_members(members, each); });
    return best_;
  }

 private:
  // Visits the subsets in lexicographic order, as the kubelet does, until the trials are used up.
  template <class Visit>
  void for_each_subset(const Nodes& nodes, std::size_t size, Visit visit) {
    if (size > nodes.size()) return;
    std::vector<char> chosen(nodes.size(), 0);
    std::fill_n(chosen.begin(), size, 1);
    do {
      if (trials_left_-- <= 0) return;
      Nodes subset;
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (chosen[i] != 0) subset.push_back(nodes[i]);
      }
      visit(subset);
    } while (std::prev_permutation(chosen.begin(), chosen.end()));
  }

  int usable(const std::vector<int>& free, const Nodes& nodes) const {
    int total = 0;
    for (const std::size_t node : nodes) total += free[node] / group_ * group_;
    return total;
  }

  void try_members(const Nodes& members, int each) {
    if (usable(free_, members) < count_) return;
    std::vector<int> left = free_;
    std::vector<NodeShare> shares;
    Nodes with_room;
    for (const std::size_t node : members) {
      shares.push_back({node, each});
      left[node] -= each;
      if (left[node] >= group_) with_room.push_back(node);
    }
    const int remainder = count_ - each * static_cast<int>(members.size());
    if (remainder == 0) return distribute_remainder(left, shares, {}, 0);
    for (std::size_t size = with_room.size(); size > 0; --size) {
      for_each_subset(with_room, size, [&](const Nodes& receivers) {
        if (usable(left, receivers) >= remainder) distribute_remainder(left, shares, receivers, remainder);
      });
    }
  }

  // Gives each receiver one group in turn, and keeps the result if it leaves the free CPUs more even than any before.
  void distribute_remainder(std::vector<int> left, std::vector<NodeShare> shares, const Nodes& receivers,
                            int remainder) {
    for (std::size_t turn = 0; remainder > 0; ++turn) {
      const std::size_t node = receivers[turn % receivers.size()];
      if (left[node] < group_) continue;
      shares.push_back({node, group_});
      left[node] -= group_;
      remainder -= group_;
    }
    const double score = standard_deviation(left);
    if (score >= best_score_) return;
    best_score_ = score;
    best_ = std::move(shares);
  }

  const std::vector<int>& free_;
  int count_;
  int group_;
  int trials_left_ = 0;
  double best_score_ = std::numeric_limits<double>::infinity();
  std::vector<NodeShare> best_;
};

}  // namespace

std::vector<NodeShare> spread_over_nodes(const std::vector<int>& free, int count, int group, int groups_per_node) {
  const int groups = count / group;
  const int fewest = std::max(1, (groups + groups_per_node - 1) / groups_per_node);
  for (int nodes = fewest; nodes <= std::min(groups, static_cast<int>(free.size())); ++nodes) {
    std::vector<NodeShare> shares = Search(free, count, group).best_over(nodes);
    if (!shares.empty()) return shares;
  }
  return {};
}

}  // namespace coreward
