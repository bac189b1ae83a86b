#include "policy/placement/allocate.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/core.h>

#include "policy/placement/picker.h"

namespace coreward {
namespace {

using NodeMask = std::vector<bool>;

// The fewest of `amounts` that add up to `count`, or their number plus one if even all of them fall short.
std::size_t fewest_reaching(std::vector<int> amounts, int count) {
  std::ranges::sort(amounts, std::greater<>());
  std::size_t used = 0;
  for (; count > 0 && used < amounts.size(); ++used) count -= amounts[used];
  return count > 0 ? amounts.size() + 1 : used;
}

// The kubelet makes a hint for every subset of the NUMA nodes. This finds the same best hint in polynomial time.
class HintSearch {
 public:
  HintSearch(const PickTopology& topology, const NodeQuery& query)
      : count_(query.count), free_(topology.units(kNode).size()), required_(free_.size()) {
    for (const int cpu : query.available) ++free_[topology.unit_of(kNode, cpu)];
    for (const int cpu : query.required) required_[topology.unit_of(kNode, cpu)] = true;
  }

  // The size of the smallest set of `allowed` nodes that includes the `required` ones and has enough free CPUs.
  std::optional<std::size_t> fewest(const NodeMask& allowed, const NodeMask& required) const {
    std::vector<int> optional;
    std::size_t size = 0;
    int missing = count_;
    for (std::size_t node = 0; node < free_.size(); ++node) {
      if (required[node] && !allowed[node]) return std::nullopt;
      if (required[node]) {
        ++size;
        missing -= free_[node];
      } else if (allowed[node]) {
        optional.push_back(free_[node]);
      }
    }
    const std::size_t more = fewest_reaching(optional, missing);
    return more <= optional.size() ? std::optional(size + more) : std::nullopt;
  }
  std::optional<std::size_t> fewest(const NodeMask& allowed) const { return fewest(allowed, required_); }

  int most_free_on(std::size_t nodes) const {
    std::vector<int> amounts = free_;
    std::ranges::sort(amounts, std::greater<>());
    amounts.resize(nodes);
    return std::accumulate(amounts.begin(), amounts.end(), 0);
  }

  // Among hints of equal size the kubelet takes the lowest bit mask, so nodes are dropped from the highest down.
  NodeMask lowest(NodeMask allowed, std::size_t size) const {
    NodeMask kept = required_;
    for (std::size_t node = free_.size(); node-- > 0;) {
      if (!allowed[node]) continue;
      allowed[node] = false;
      if (fewest(allowed, kept) != size) allowed[node] = kept[node] = true;
    }
    return kept;
  }

 private:
  int count_;
  std::vector<int> free_;
  NodeMask required_;
};

tl::unexpected<Refusal> smt_alignment_error(std::string detail, std::string remedy) {
  return admission_error("SMTAlignmentError", "full-pcpus-only is on, and " + std::move(detail), std::move(remedy));
}

CpuSet cpus_in(const PickTopology& topology, const NodeMask& chosen) {
  CpuSet cpus;
  for (std::size_t node = 0; node < chosen.size(); ++node) {
    if (chosen[node]) cpus |= CpuSet::of(topology.units(kNode)[node].cpus);
  }
  return cpus;
}

// With align-by-socket, a hint is also preferred if it lies on as few sockets as `narrowest` nodes fill.
std::optional<NodeMask> best_socket_aligned(const PickTopology& topology, const HintSearch& search,
                                            std::size_t narrowest) {
  // The kubelet's limit of 8 NUMA nodes gives at most 70 sets of sockets.
  constexpr int kMostTrials = 1000;
  const std::vector<PickTopology::Unit>& nodes = topology.units(kNode);
  const std::size_t sockets = topology.units(kSocket).size();
  const std::size_t per_socket = nodes.size() / sockets;
  if (per_socket == 0) return std::nullopt;
  std::vector<char> chosen(sockets, 0);
  std::fill_n(chosen.begin(), std::min(sockets, (narrowest + per_socket - 1) / per_socket), 1);
  std::optional<NodeMask> best;
  std::pair<std::size_t, NodeMask> best_rank;
  int trials = 0;
  do {
    NodeMask allowed;
    for (const PickTopology::Unit& node : nodes)
      allowed.push_back(chosen[topology.unit_of(kSocket, node.cpus[0])] != 0);
    const std::optional<std::size_t> size = search.fewest(allowed);
    if (!size) continue;
    const NodeMask hint = search.lowest(allowed, *size);
    std::pair rank(*size, NodeMask(hint.rbegin(), hint.rend()));
    if (best && best_rank <= rank) continue;
    best = hint;
    best_rank = std::move(rank);
  } while (++trials < kMostTrials && std::prev_permutation(chosen.begin(), chosen.end()));
  return best;
}

tl::unexpected<Refusal> topology_affinity_error(const HintSearch& search, int count, std::size_t most) {
  const std::string where = most == 1 ? "one NUMA node" : fmt::format("{} NUMA nodes", most);
  return admission_error(
      "TopologyAffinityError",
      fmt::format("the topology manager's policy wants {} CPUs on {}, and there is no such room", count, where),
      free_more_or_ask_less(count, std::min(search.most_free_on(most), count - 1), " on " + where));
}

}  // namespace

Granted<CpuSet> choose_nodes(const PickTopology& topology, TopologyPolicy policy, const NodeQuery& query) {
  if (policy == TopologyPolicy::kNone) return topology.cpus();
  const std::vector<PickTopology::Unit>& nodes = topology.units(kNode);
  std::vector<int> sizes;
  NodeMask preferred;
  for (const PickTopology::Unit& node : nodes) {
    sizes.push_back(static_cast<int>(node.cpus.size()));
    preferred.push_back(query.preferred.contains(node.id));
  }
  const HintSearch search(topology, query);
  const NodeMask all(nodes.size(), true);
  const std::optional<std::size_t> size = search.fewest(all);

  // `restricted` allows as many nodes as an idle machine would need.
  const std::size_t most =
      policy == TopologyPolicy::kSingleNumaNode ? 1 : std::min(fewest_reaching(sizes, query.count), nodes.size());
  // The kubelet refuses align-by-socket beside single-numa-node.
  const bool by_socket = query.by_socket && policy != TopologyPolicy::kSingleNumaNode;
  if (size.value_or(most + 1) > most) {
    if (const std::optional<NodeMask> hint = by_socket ? best_socket_aligned(topology, search, most) : std::nullopt)
      return topology.whole_sockets(cpus_in(topology, *hint));
    if (policy != TopologyPolicy::kBestEffort) return topology_affinity_error(search, query.count, most);
  }
  if (!size) return topology.cpus();
  const CpuSet cpus = cpus_in(topology, search.lowest(search.fewest(preferred) == size ? preferred : all, *size));
  return by_socket ? topology.whole_sockets(cpus) : cpus;
}

Granted<void> check_whole_cores(const PickTopology& topology, const CpuSet& available, const CpuSet& reserved,
                                int count) {
  const int threads = topology.average_size(kCore);
  if (count % threads != 0)
    return smt_alignment_error(fmt::format("{} is not a multiple of the {} CPUs of a core", count, threads),
                               fmt::format("ask for a multiple of {}", threads));
  const int in_whole_cores = (available - topology.whole_cores(reserved)).size();
  if (count > in_whole_cores)
    return smt_alignment_error(fmt::format("only {} of the {} CPUs are free as whole cores", in_whole_cores, count),
                               free_more_or_ask_less(count, in_whole_cores / threads * threads, " in whole cores"));
  return {};
}

std::optional<CpuSet> pick_aligned(const PickTopology& topology, const CpuSet& available, const CpuSet& aligned,
                                   int count, const CpuOptions& options) {
  if (count > available.size()) return std::nullopt;
  const CpuSet near = available & aligned;
  CpuSet picked = *pick_cpus(topology, near, std::min(count, near.size()), options);
  if (picked.size() < count) picked |= *pick_cpus(topology, available - picked, count - picked.size(), options);
  return picked;
}

Granted<CpuSet> pick_whole_cores(const PickTopology& topology, const CpuSet& available, const CpuSet& aligned,
                                 int count, const CpuOptions& options) {
  CpuSet whole = available - topology.whole_cores(topology.cpus() - available);
  // The picker takes small cores first. If it then has to split a large core, we retry with one small core fewer.
  while (const std::optional<CpuSet> picked = pick_aligned(topology, whole, aligned, count, options)) {
    if (topology.whole_cores(*picked) == *picked) return *picked;
    const auto core_size = [&](int cpu) { return topology.size(kCore, topology.unit_of(kCore, cpu)); };
    whole -= topology.whole_cores(
        {*std::ranges::min_element(*picked, [&](int a, int b) { return core_size(a) < core_size(b); })});
  }
  return smt_alignment_error(fmt::format("no free whole cores add up to {} CPUs", count),
                             "ask for the threads of some free cores, which `coreward topology` shows");
}

}  // namespace coreward
