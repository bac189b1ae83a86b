#include "policy/placement/ledger.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

struct Requests {
  int exclusive = 0;
  std::int64_t shared_milli = 0;
};

Requests running_requests(const Ledger::Pod& pod) {
  Requests requests;
  for (const auto& [id, container] : pod.running) {
    const int due = pod.due(container.facts);
    requests.exclusive += due;
    if (due == 0) requests.shared_milli += container.facts.request_milli;
  }
  return requests;
}

// Releases the idle CPUs that exceed the pod's request. That request may be unknown or stale, but it is at least the
// sum of the running containers' requests.
void release_surplus(Ledger::Pod& pod) {
  const Requests requests = running_requests(pod);
  pod.peak = std::max(pod.peak, requests.exclusive);
  pod.facts.request_milli =
      std::max(pod.facts.request_milli, std::int64_t{requests.exclusive} * 1000 + requests.shared_milli);
  const std::int64_t most = std::min<std::int64_t>(pod.peak, (pod.facts.request_milli - requests.shared_milli) / 1000);
  for (CpuSet idle = pod.idle(); !idle.empty() && pod.held.size() > most; idle.erase(idle.highest()))
    pod.held.erase(idle.highest());
}

// When a container is resized down, the scheduler's count for its pod may drop by the same amount.
void note_smaller_request(Ledger::Pod& pod, const std::map<std::string, Ledger::Run>& earlier,
                          const ContainerFacts& container) {
  const auto last = earlier.find(container.name);
  if (last == earlier.end()) return;
  pod.facts.request_milli -= std::max<std::int64_t>(last->second.request_milli - container.request_milli, 0);
  if (container.granted.empty())
    pod.peak -= std::max(pod.due(last->second.request_milli) - pod.due(container.request_milli), 0);
}

void record(Ledger::Pod& pod, const ContainerFacts& container, const CpuSet& exclusive) {
  Ledger::Container& running = pod.running[container.id];
  running.facts = container;
  running.exclusive = exclusive;
  pod.last_runs[container.name] = {container.request_milli, exclusive};
  pod.held |= exclusive;
}

CpuSet nodes_of(const PickTopology& topology, const CpuSet& cpus) {
  CpuSet nodes;
  for (const int cpu : cpus) {
    const int node = topology.units(kNode)[topology.unit_of(kNode, cpu)].id;
    if (node >= 0 && node < kMaxCpus) nodes.insert(node);
  }
  return nodes;
}

}  // namespace

PlacementRules make_placement_rules(const Machine& machine, const Pools& pools, const Settings& settings) {
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  const PodSettings& pods = settings.own.pods;
  return {.topology = PickTopology(machine, View::kActual),
          .pools = pools,
          .allocation = {.options = settings.cpu_options(),
                         .policy = kubelet.topology_policy.value,
                         .scope = kubelet.topology_scope.value},
          .init_cpus = pods.init_cpus ? pods.init_cpus->value : InitCpus::kRepack,
          .offered = settings.own.isolated.offers() ? pools.isolated : CpuSet()};
}

CpuSet Ledger::Pod::idle() const {
  CpuSet idle = held;
  for (const auto& [id, container] : running) idle -= container.exclusive;
  return idle;
}

bool Ledger::repeats_pod_request(const PodFacts& pod, const ContainerFacts& container) const {
  const auto known = pods_.find(pod.uid);
  if (known == pods_.end() || container.request_milli != pod.request_milli) return false;
  const Pod& state = known->second;
  // A container that had exclusive CPUs before has a request of its own, which may equal the pod's after a resize.
  const auto last = state.last_runs.find(container.name);
  if (state.due(container) == 0 || (last != state.last_runs.end() && !last->second.exclusive.empty())) return false;
  return std::ranges::any_of(state.running, [&](const auto& entry) {
    return entry.second.facts.name != container.name && entry.second.facts.request_milli == container.request_milli;
  });
}

Granted<void> Ledger::start(const PodFacts& pod, ContainerFacts container) {
  if (repeats_pod_request(pod, container)) container.request_milli = 0;
  const auto known = pods_.find(pod.uid);
  if (known != pods_.end() && known->second.running.contains(container.id)) return {};
  Pod state = known != pods_.end() ? known->second : Pod{.facts = pod};
  std::erase_if(state.running, [&](const auto& entry) { return entry.second.facts.name == container.name; });
  const auto last = state.last_runs.find(container.name);
  const bool can_reuse = last != state.last_runs.end() && state.idle().includes(last->second.exclusive);
  Granted<void> placed = place(state, container, can_reuse ? CpuSet(last->second.exclusive) : CpuSet());
  if (placed) commit(std::move(state));
  return placed;
}

Granted<void> Ledger::resize(const std::string& uid, const std::string& id, std::int64_t request_milli) {
  const auto known = pods_.find(uid);
  if (known == pods_.end() || !known->second.running.contains(id)) return {};
  Pod pod = known->second;
  Container container = std::move(pod.running.extract(id).mapped());
  if (std::exchange(container.facts.request_milli, request_milli) == request_milli) return {};
  Granted<void> placed = place(pod, container.facts, container.exclusive);
  if (placed) commit(std::move(pod));
  return placed;
}

void Ledger::stop(const std::string& uid, const std::string& id) {
  if (const auto pod = pods_.find(uid); pod != pods_.end()) pod->second.running.erase(id);
}

void Ledger::remove_pod(const std::string& uid) {
  const auto pod = pods_.extract(uid);
  if (!pod) return;
  free_ |= pod.mapped().held;
  if (has_shortfall_) fill_shortfalls();
}

void Ledger::set_rules(PlacementRules rules) {
  rules_ = std::move(rules);
  free_ = rules_.pools.shared;
  for (auto& [uid, pod] : pods_) {
    pod.held &= rules_.pools.shared;
    for (auto& [id, container] : pod.running) container.exclusive &= rules_.pools.shared;
    assign_isolated_cpus(pod);
    free_ -= pod.held;
  }
  fill_shortfalls();
}

void Ledger::set_infrastructure(const std::string& uid, bool infrastructure) {
  const auto found = pods_.find(uid);
  if (found == pods_.end() || found->second.facts.infrastructure == infrastructure) return;
  Pod& pod = found->second;
  pod.facts.infrastructure = infrastructure;
  pod.peak = 0;
  free_ |= std::exchange(pod.held, {});
  for (auto& [id, container] : pod.running) container.exclusive = {};
  assign_isolated_cpus(pod);
  fill_shortfalls();
}

void Ledger::adopt(const PodFacts& pod, const ContainerFacts& container, const CpuSet& claim) {
  Pod& state = pods_.try_emplace(pod.uid, Pod{.facts = pod}).first->second;
  const CpuSet kept = claim.size() <= state.due(container) ? claim & free_ : CpuSet();
  record(state, container, kept);
  assign_isolated_cpus(state);
  free_ -= kept;
}

void Ledger::adopt_history(const Pod& saved) {
  const auto known = pods_.find(saved.facts.uid);
  Pod pod = known != pods_.end() ? known->second : Pod{.facts = saved.facts};
  pod.facts.request_milli = saved.facts.request_milli;
  pod.peak = saved.peak;
  for (const auto& [id, container] : pod.running) note_smaller_request(pod, saved.last_runs, container.facts);
  pod.last_runs.insert(saved.last_runs.begin(), saved.last_runs.end());
  if (!pod.facts.infrastructure) pod.held |= saved.held & free_;
  release_surplus(pod);
  if (known != pods_.end()) free_ |= known->second.held;
  free_ -= pod.held;
  pods_[saved.facts.uid] = std::move(pod);
}

// These containers already run, so the topology policy cannot refuse them. They get the nearest free CPUs.
void Ledger::fill_shortfalls() {
  has_shortfall_ = false;
  const PickTopology& topology = rules_.topology;
  for (auto& [uid, pod] : pods_) {
    for (auto& [id, container] : pod.running) {
      const int missing = pod.due(container.facts) - container.exclusive.size();
      if (missing == 0) continue;
      const CpuSet available = free_ | pod.idle();
      const int count = std::min(missing, available.size());
      const CpuSet near =
          container.exclusive.empty() ? container.facts.near_nodes : nodes_of(topology, container.exclusive);
      const bool aligns = !container.exclusive.empty() || rules_.allocation.policy != TopologyPolicy::kNone;
      const CpuSet aligned = aligns ? *choose_nodes(topology, TopologyPolicy::kBestEffort,
                                                    {.available = available, .count = count, .preferred = near})
                                    : available;
      const CpuSet added = *pick_aligned(topology, available, aligned, count, rules_.allocation.options);
      record(pod, ContainerFacts(container.facts), container.exclusive | added);
      free_ -= added;
      has_shortfall_ = has_shortfall_ || count < missing;
    }
    free_ |= pod.held;
    release_surplus(pod);
    free_ -= pod.held;
  }
}

Pool Ledger::pool_of(const Pod& pod, const Container& container) {
  if (pod.facts.infrastructure) return Pool::kReserved;
  if (!container.isolated.empty()) return Pool::kIsolated;
  return container.exclusive.empty() ? Pool::kShared : Pool::kExclusive;
}

const CpuSet& Ledger::cpus_of(const Pod& pod, const Container& container, const CpuSet& reserved, const CpuSet& free) {
  if (!container.own().empty()) return container.own();
  // An infrastructure pod falls back on the shared CPUs if every reserved CPU is offline.
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a copy for each container would slow every reply.
  return free.empty() || (pod.facts.infrastructure && !reserved.empty()) ? reserved : free;
}

Granted<void> Ledger::place(Pod& pod, const ContainerFacts& container, const CpuSet& own) const {
  const int count = pod.due(container);
  const Granted<CpuSet> exclusive = count == own.size() ? own
                                    : count == 0        ? CpuSet()
                                                        : pick_exclusive(pod, container, own);
  if (!exclusive) return tl::unexpected(exclusive.error());
  note_smaller_request(pod, pod.last_runs, container);
  record(pod, container, *exclusive);
  assign_isolated_cpus(pod);
  release_surplus(pod);
  return {};
}

// `own` are the container's current or previous CPUs. It keeps as many of them as its new size allows.
Granted<CpuSet> Ledger::pick_exclusive(const Pod& pod, const ContainerFacts& container, const CpuSet& own) const {
  const PickTopology& topology = rules_.topology;
  const AllocationRules& rules = rules_.allocation;
  const int count = pod.due(container);
  const CpuSet idle = pod.idle();
  const CpuSet available = count < own.size() ? own : free_ | idle;
  if (count > available.size()) {
    return admission_error("InsufficientCPUs",
                           fmt::format("it needs {} exclusive CPUs, and {} are free", count, available.size()));
  }
  const CpuSet first = own.empty() && rules_.init_cpus == InitCpus::kReuseFirst ? idle : own;

  NodeQuery query{.available = available,
                  .count = count,
                  .required = count > own.size() ? own : CpuSet(),
                  .preferred = container.near_nodes.empty() ? nodes_of(topology, first) : container.near_nodes};
  if (rules.scope == TopologyScope::kPod && count > own.size()) {
    // Under the pod scope, the chosen nodes must fit the whole pod's request and include the CPUs that it holds.
    query.available |= pod.held;
    query.required = pod.held;
    query.count = std::max(running_requests(pod).exclusive + count, pod.due(pod.facts.request_milli / 1000 * 1000));
  }
  Granted<CpuSet> aligned = choose_nodes(topology, rules.policy, query);
  if (!aligned) return aligned;

  const bool by_actual_cores = rules.options.full_pcpus_only && !topology.has_even_cores();
  if (rules.options.full_pcpus_only && !by_actual_cores) {
    const Granted<void> whole = check_whole_cores(topology, available, topology.cpus() - rules_.pools.shared, count);
    if (!whole) return tl::unexpected(whole.error());
  }
  const auto take = [&](const CpuSet& from, int how_many) -> Granted<CpuSet> {
    if (by_actual_cores) return pick_whole_cores(topology, from, *aligned, how_many, rules.options);
    return *pick_aligned(topology, from, *aligned, how_many, rules.options);
  };
  const CpuSet reusable = first & *aligned;
  if (reusable.empty()) return take(available, count);
  const Granted<CpuSet> reused = take(reusable, std::min(count, reusable.size()));
  const Granted<CpuSet> rest = reused ? take(available - *reused, count - reused->size()) : reused;
  // With cores of mixed sizes, the count may be reachable only by giving up the previous CPUs.
  return rest ? *reused | *rest : take(available, count);
}

// The kubelet's device manager allocates the isolated CPUs, so the ledger only copies its result.
void Ledger::assign_isolated_cpus(Pod& pod) const {
  for (auto& [id, container] : pod.running)
    container.isolated = pod.facts.infrastructure ? CpuSet() : container.facts.granted & rules_.offered;
}

void Ledger::commit(Pod pod) {
  Pod& entry = pods_[pod.facts.uid];
  free_ |= entry.held;
  free_ -= pod.held;
  entry = std::move(pod);
  if (has_shortfall_) fill_shortfalls();
}

std::optional<Warning> shortfall_of(const Ledger::Pod& pod, const Ledger::Container& container) {
  const int due = pod.due(container.facts);
  const CpuSet unused = container.facts.granted - container.isolated;
  if (container.exclusive.size() >= due && unused.empty()) return std::nullopt;
  const std::string name =
      printable(fmt::format("{}/{}/{}", pod.facts.namespace_name, pod.facts.name, container.facts.name));
  if (unused.empty()) {
    return Warning{"exclusive-short", fmt::format("{} has {} of its {} exclusive CPUs, until more are free", name,
                                                  container.exclusive.size(), due)};
  }
  return Warning{"isolated-unused",
                 fmt::format("{} was granted isolated CPU {}, but does not run there: {}", name, unused.str(),
                             pod.facts.infrastructure ? "an infrastructure pod stays on the reserved CPUs"
                                                      : "it is offline, or no longer offered")};
}

}  // namespace coreward
