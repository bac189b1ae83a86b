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
  if (last == earlier.end() || (container.request_milli == 0 && pod.inheritors.contains(container.name))) return;
  pod.facts.request_milli -= std::max<std::int64_t>(last->second.request_milli - container.request_milli, 0);
  if (container.granted.empty())
    pod.peak -= std::max(pod.due(last->second.request_milli) - pod.due(container.request_milli), 0);
}

// The scheduler counts a pod's request once. So an inheritor gets the CPUs only while no other container of the pod is
// due any, and gives them up to one that has a request of its own, or that had them first. It then shares for good.
void count_pod_request_once(Ledger::Pod& pod, ContainerFacts& container, bool had_cpus) {
  const auto inherits = [&](const ContainerFacts& one) { return pod.inheritors.contains(one.name); };
  const auto wants_cpus = [&](const ContainerFacts& one) {
    return one.granted.empty() && exclusive_count(pod.facts.guaranteed, one.request_milli) > 0;
  };
  const auto is_rival = [&](const ContainerFacts& other) { return other.name != container.name && wants_cpus(other); };
  const auto goes_first = [&](const auto& entry) {
    return is_rival(entry.second.facts) && !(had_cpus && inherits(entry.second.facts));
  };
  if (inherits(container)) {
    const auto last = pod.last_runs.find(container.name);
    const bool has_yielded = last != pod.last_runs.end() && last->second.request_milli == 0;
    if (has_yielded || std::ranges::any_of(pod.running, goes_first)) container.request_milli = 0;
  }
  if (!wants_cpus(container)) return;
  for (auto& [id, other] : pod.running) {
    if (!is_rival(other.facts) || !inherits(other.facts)) continue;
    other.facts.request_milli = 0;
    other.exclusive = {};
    pod.last_runs[other.facts.name] = {};
    pod.peak = 0;
  }
}

void record(Ledger::Pod& pod, const ContainerFacts& container, const CpuSet& exclusive) {
  Ledger::Container& running = pod.running[container.id];
  running.facts = container;
  running.exclusive = exclusive;
  pod.last_runs[container.name] = {container.request_milli, exclusive};
  pod.held |= exclusive;
}

}  // namespace

Ledger::Ledger(PlacementRules rules, Pods pods) : rules_(std::move(rules)), pods_(std::move(pods)) { fit_to_rules(); }

CpuSet Ledger::Pod::idle() const {
  CpuSet idle = held;
  for (const auto& [id, container] : running) idle -= container.exclusive;
  return idle;
}

CpuSet Ledger::Pod::exclusive_of(const std::string& name) const {
  for (const auto& [id, container] : running) {
    if (container.facts.name == name) return container.exclusive;
  }
  const auto last = last_runs.find(name);
  return last == last_runs.end() ? CpuSet() : last->second.exclusive & idle();
}

Granted<void> Ledger::start(const PodFacts& pod, ContainerFacts container) {
  const auto known = pods_.find(pod.uid);
  if (known != pods_.end() && known->second.running.contains(container.id)) return {};
  Pod state = known != pods_.end() ? known->second : Pod{.facts = pod};
  std::erase_if(state.running, [&](const auto& entry) { return entry.second.facts.name == container.name; });
  const auto last = state.last_runs.find(container.name);
  const bool is_restart = last != state.last_runs.end();
  // The runtime goes on telling a pod's first size, so after a resize the ledger's figure may be the lower one.
  if (pod.guaranteed && !is_restart &&
      is_whole_request(container.request_milli, std::min(pod.request_milli, state.facts.request_milli)))
    state.inheritors.insert(container.name);
  count_pod_request_once(state, container, /*had_cpus=*/is_restart && !last->second.exclusive.empty());
  // A restart is the moment for a container to leave the CPUs that a change of the pools waits for.
  const bool can_reuse = is_restart && (state.idle() - rules_.withheld).includes(last->second.exclusive);
  Granted<void> placed = place(state, container, can_reuse ? CpuSet(last->second.exclusive) : CpuSet());
  if (placed || yields_a_partition(state)) commit(std::move(state));
  return placed;
}

Granted<void> Ledger::resize(const std::string& uid, const std::string& id, std::int64_t request_milli,
                             const CpuSet& runs_on) {
  const auto known = pods_.find(uid);
  if (known == pods_.end() || !known->second.running.contains(id)) return {};
  Pod pod = known->second;
  Container container = std::move(pod.running.extract(id).mapped());
  if (std::exchange(container.facts.request_milli, request_milli) == request_milli) return {};
  count_pod_request_once(pod, container.facts, /*had_cpus=*/!container.exclusive.empty());
  // Its processes cannot leave their partition, so those CPUs come first.
  const CpuSet partition = runs_on & partitioned_ & (pod.idle() | stranded());
  const bool fits_partition = !partition.empty() && pod.due(container.facts) <= partition.size();
  Granted<void> placed = place(pod, container.facts, fits_partition ? partition : partition | container.exclusive);
  if (!placed && yields_a_partition(pod)) pod.running[id] = known->second.running.at(id);
  if (placed || pod.running.contains(id)) commit(std::move(pod));
  return placed;
}

// An inheritor's CPUs come free only once its partition has ended, and that ends only once it has yielded.
bool Ledger::yields_a_partition(const Pod& pod) const {
  const auto before = pods_.find(pod.facts.uid);
  return before != pods_.end() && std::ranges::any_of(before->second.running, [&](const auto& entry) {
           const auto now = pod.running.find(entry.first);
           return entry.second.exclusive.intersects(partitioned_) && now != pod.running.end() &&
                  now->second.exclusive.empty();
         });
}

void Ledger::resize_pod(const std::string& uid, std::int64_t request_milli) {
  const auto known = pods_.find(uid);
  if (known == pods_.end()) return;
  Pod pod = known->second;
  pod.facts.request_milli = request_milli;
  release_surplus(pod);
  commit(std::move(pod));
}

void Ledger::stop(const std::string& uid, const std::string& id) {
  if (const auto pod = pods_.find(uid); pod != pods_.end()) pod->second.running.erase(id);
}

void Ledger::remove_pod(const std::string& uid) {
  const auto pod = pods_.extract(uid);
  if (!pod) return;
  release(pod.mapped().held);
  if (has_shortfall_) fill_shortfalls();
}

void Ledger::set_rules(PlacementRules rules) {
  rules_ = std::move(rules);
  fit_to_rules();
}

void Ledger::set_partitioned(const CpuSet& cpus) {
  if (std::exchange(partitioned_, cpus) != cpus) fit_to_rules();
}

CpuSet Ledger::stranded() const {
  CpuSet stranded = partitioned_ & rules_.assignable();
  if (stranded.empty()) return stranded;
  for (const auto& [uid, pod] : pods_) stranded -= pod.held;
  return stranded;
}

void Ledger::fit_to_rules() {
  const CpuSet assignable = rules_.assignable();
  free_ = rules_.pools.shared - partitioned_;
  free_isolated_ = rules_.exclusive_isolated - partitioned_;
  for (auto& [uid, pod] : pods_) {
    pod.held &= assignable;
    for (auto& [id, container] : pod.running) container.exclusive &= assignable;
    assign_isolated_cpus(pod);
    hold(pod.held);
  }
  fill_shortfalls();
}

void Ledger::set_infrastructure(const std::string& uid, bool infrastructure) {
  const auto found = pods_.find(uid);
  if (found == pods_.end() || found->second.facts.infrastructure == infrastructure) return;
  Pod& pod = found->second;
  pod.facts.infrastructure = infrastructure;
  pod.peak = 0;
  release(std::exchange(pod.held, {}));
  for (auto& [id, container] : pod.running) container.exclusive = {};
  assign_isolated_cpus(pod);
  fill_shortfalls();
}

void Ledger::adopt(const PodFacts& pod, const ContainerFacts& container, const CpuSet& claim, bool inherits) {
  Pod& state = pods_.try_emplace(pod.uid, Pod{.facts = pod}).first->second;
  if (inherits) state.inheritors.insert(container.name);
  ContainerFacts counted = container;
  count_pod_request_once(state, counted, /*had_cpus=*/!claim.empty());
  const CpuSet kept = claim.size() <= state.due(counted) ? claim & (unheld() | state.idle()) : CpuSet();
  record(state, counted, kept);
  assign_isolated_cpus(state);
  hold(kept);
}

void Ledger::adopt_history(const Pod& saved) {
  const auto known = pods_.find(saved.facts.uid);
  Pod pod = known != pods_.end() ? known->second : Pod{.facts = saved.facts};
  pod.facts.request_milli = saved.facts.request_milli;
  pod.peak = saved.peak;
  pod.inheritors.insert(saved.inheritors.begin(), saved.inheritors.end());
  for (const auto& [id, container] : pod.running) note_smaller_request(pod, saved.last_runs, container.facts);
  pod.last_runs.insert(saved.last_runs.begin(), saved.last_runs.end());
  if (!pod.facts.infrastructure) pod.held |= saved.held & unheld();
  release_surplus(pod);
  if (known != pods_.end()) release(known->second.held);
  hold(pod.held);
  pods_[saved.facts.uid] = std::move(pod);
}

// These containers already run, so the topology policy cannot refuse them. They get the nearest free CPUs.
void Ledger::fill_shortfalls() {
  has_shortfall_ = false;
  for (auto& [uid, pod] : pods_) {
    for (auto& [id, container] : pod.running) {
      const int missing = pod.due(container.facts) - container.exclusive.size();
      if (missing == 0) continue;
      const CpuSet available = unheld() | (pod.idle() - partitioned_);
      const int count = std::min(missing, available.size());
      const CpuSet added = pick_replacements(
          rules_,
          {.count = count, .available = available, .own = container.exclusive, .locality = container.facts.locality});
      record(pod, ContainerFacts(container.facts), container.exclusive | added);
      hold(added);
      has_shortfall_ = has_shortfall_ || count < missing;
    }
    release(pod.held);
    release_surplus(pod);
    hold(pod.held);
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
                                                        : pick_exclusive(rules_, request_for(pod, container, own));
  if (!exclusive) return tl::unexpected(exclusive.error());
  note_smaller_request(pod, pod.last_runs, container);
  record(pod, container, *exclusive);
  assign_isolated_cpus(pod);
  release_surplus(pod);
  return {};
}

// `own` are the container's current or previous CPUs. It keeps as many of them as its new size allows.
ExclusiveRequest Ledger::request_for(const Pod& pod, const ContainerFacts& container, const CpuSet& own) const {
  const int count = pod.due(container);
  const CpuSet idle = (pod.idle() - partitioned_) | own;
  return {
      .count = count,
      .available = count < own.size() ? own : unheld() | idle,
      .own = own,
      .first = own.empty() && rules_.init_cpus == InitCpus::kReuseFirst ? idle : own,
      .locality = container.locality,
      .pod_count = std::max(running_requests(pod).exclusive + count, pod.due(pod.facts.request_milli / 1000 * 1000)),
      .pod_cpus = pod.held};
}

void Ledger::hold(const CpuSet& cpus) {
  free_ -= cpus;
  free_isolated_ -= cpus;
}

void Ledger::release(const CpuSet& cpus) {
  const CpuSet usable = cpus - partitioned_;
  free_ |= usable & rules_.pools.shared;
  free_isolated_ |= usable & rules_.exclusive_isolated;
}

// The kubelet's device manager allocates the isolated CPUs, so the ledger only copies its result.
void Ledger::assign_isolated_cpus(Pod& pod) const {
  for (auto& [id, container] : pod.running)
    container.isolated = pod.facts.infrastructure ? CpuSet() : container.facts.granted & rules_.offered;
}

void Ledger::commit(Pod pod) {
  Pod& entry = pods_[pod.facts.uid];
  release(entry.held);
  hold(pod.held);
  entry = std::move(pod);
  if (has_shortfall_) fill_shortfalls();
}

std::optional<Diagnostic> shortfall_of(const Ledger::Pod& pod, const Ledger::Container& container) {
  const int due = pod.due(container.facts);
  const CpuSet unused = container.facts.granted - container.isolated;
  if (container.exclusive.size() >= due && unused.empty()) return std::nullopt;
  const std::string name = container_label(pod.facts, container.facts.name);
  if (unused.empty()) {
    return Diagnostic{"exclusive-short", fmt::format("{} has {} of its {} exclusive CPUs, until more are free", name,
                                                     container.exclusive.size(), due)};
  }
  return Diagnostic{"isolated-unused",
                    fmt::format("{} was granted isolated CPU {}, but does not run there: {}", name, unused.str(),
                                pod.facts.infrastructure ? "an infrastructure pod stays on the reserved CPUs"
                                                         : "it is offline, or no longer offered")};
}

}  // namespace coreward
