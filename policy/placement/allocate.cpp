#include "policy/placement/allocate.h"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "policy/placement/picker.h"

namespace coreward {
namespace {

using Chosen = std::vector<bool>;

// How few of `amounts` reach `count`; one more than there are if all together do not.
std::size_t fewest_reaching(std::vector<int> amounts, int count) {
  std::sort(amounts.begin(), amounts.end(), std::greater<>());
  std::size_t used = 0;
  for (; count > 0 && used < amounts.size(); ++used) count -= amounts[used];
  return count > 0 ? amounts.size() + 1 : used;
}

// The kubelet tries every subset of the nodes. This gives the same answer in polynomial time.
class NodeChoice {
 public:
  NodeChoice(const PickTopology& topology, const NodeQuery& query)
      : count_(query.count), free_(topology.units(kNode).size()), required_(free_.size()) {
    for (const int cpu : query.available) ++free_[topology.unit_of(kNode, cpu)];
    for (const int cpu : query.required) required_[topology.unit_of(kNode, cpu)] = true;
  }

  // The size of the smallest set of `allowed` nodes that will do.
  std::optional<std::size_t> fewest(const Chosen& allowed, const Chosen& required) const {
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
  std::optional<std::size_t> fewest(const Chosen& allowed) const { return fewest(allowed, required_); }

  // Of the sets of that size, the lowest as a bit mask: each node from the highest down is left out if it can be.
  Chosen lowest(Chosen allowed, std::size_t size) const {
    Chosen kept = required_;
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
  Chosen required_;
};

tl::unexpected<Refusal> splits_a_core(std::string detail) {
  return tl::unexpected(Refusal{"SMTAlignmentError", "full-pcpus-only is on, and " + std::move(detail)});
}

}  // namespace

Granted<CpuSet> choose_nodes(const PickTopology& topology, TopologyPolicy policy, const NodeQuery& query) {
  if (policy == TopologyPolicy::kNone) return topology.cpus();
  const std::vector<PickTopology::Unit>& nodes = topology.units(kNode);
  std::vector<int> sizes;
  Chosen preferred;
  for (const PickTopology::Unit& node : nodes) {
    sizes.push_back(static_cast<int>(node.cpus.size()));
    preferred.push_back(query.preferred.contains(node.id));
  }
  const NodeChoice choice(topology, query);
  const Chosen all(nodes.size(), true);
  const std::optional<std::size_t> size = choice.fewest(all);

  // `restricted` allows as many nodes as an idle machine would need.
  const std::size_t most =
      policy == TopologyPolicy::kSingleNumaNode ? 1 : std::min(fewest_reaching(sizes, query.count), nodes.size());
  if (policy != TopologyPolicy::kBestEffort && size.value_or(most + 1) > most) {
    return tl::unexpected(
        Refusal{"TopologyAffinityError",
                fmt::format("the topology manager's policy wants {} CPUs on {}, and there is no such room", query.count,
                            most == 1 ? "one NUMA node" : fmt::format("{} NUMA nodes", most))});
  }
  if (!size) return topology.cpus();

  const Chosen chosen = choice.lowest(choice.fewest(preferred) == size ? preferred : all, *size);
  CpuSet cpus;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (!chosen[node]) continue;
    for (const int cpu : nodes[node].cpus) cpus.insert(cpu);
  }
  return cpus;
}

Granted<void> check_whole_cores(const PickTopology& topology, const CpuSet& available, const CpuSet& withheld,
                                int count) {
  const int threads = topology.average_size(kCore);
  if (count % threads != 0)
    return splits_a_core(fmt::format("{} is not a multiple of the {} CPUs of a core", count, threads));
  const int in_whole_cores = (available - topology.whole_cores(withheld)).size();
  if (count > in_whole_cores)
    return splits_a_core(fmt::format("only {} of the {} CPUs are free as whole cores", in_whole_cores, count));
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
  // Small cores are taken first. If they leave a part of a large one, try with one of them fewer.
  while (const std::optional<CpuSet> picked = pick_aligned(topology, whole, aligned, count, options)) {
    if (topology.whole_cores(*picked) == *picked) return *picked;
    const auto core_size = [&](int cpu) { return topology.size(kCore, topology.unit_of(kCore, cpu)); };
    whole -= topology.whole_cores(
        {*std::min_element(picked->begin(), picked->end(), [&](int a, int b) { return core_size(a) < core_size(b); })});
  }
  return splits_a_core(fmt::format("no free whole cores add up to {} CPUs", count));
}

}  // namespace coreward
