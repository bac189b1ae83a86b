#include "agent/nri/placer.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "agent/nri/runtime.h"
#include "topology/base/text.h"

namespace coreward {

Placer::Placer(PlacerSettings settings, CgroupProbe cgroups, PlacementState remembered)
    : settings_(std::move(settings.pods)),
      pods_cgroup_(std::move(settings.pods_cgroup)),
      grants_(std::move(settings.grants)),
      quiet_(std::move(settings.quiet)),
      only_listens_(settings.only_listens),
      cgroups_(std::move(cgroups)),
      ledger_(std::move(settings.rules)),
      remembered_(std::move(remembered)),
      unplaced_(remembered_->unplaced),
      refused_(remembered_->refused) {}

void Placer::reconfigure(PlacerSettings settings) {
  settings_ = std::move(settings.pods);
  grants_ = std::move(settings.grants);
  quiet_ = std::move(settings.quiet);
  ledger_.set_rules(std::move(settings.rules));
  for (auto& [uid, pod] : pods_) {
    pod.facts.infrastructure = is_infrastructure(settings_, pod.facts.namespace_name, pod.marks);
    ledger_.set_infrastructure(uid, pod.facts.infrastructure);
  }
  for (auto& [id, container] : containers_) container.only_shares = false;
  needs_audit_ = true;
}

std::optional<std::string> Placer::cgroup_path(std::string_view spelled) const {
  const std::optional<CgroupName> name = cgroup_below(pods_cgroup_, spelled);
  return name ? std::optional(name->path) : std::nullopt;
}

Placer::PodEntry& Placer::enter(const Sandbox& sandbox) {
  const auto [entry, is_new] = pods_.try_emplace(sandbox.uid);
  PodEntry& pod = entry->second;
  if (!is_new && pod.sandbox_id == sandbox.id) return pod;
  pod.sandbox_id = sandbox.id;
  pod.marks = sandbox.marks;
  pod.quota = sandbox.quota_milli;
  pod.cgroup = cgroup_path(sandbox.cgroup_parent);
  pod.pause = cgroup_path(sandbox.cgroups_path);
  // NRI does not tell a pod's QoS class, but only Guaranteed pods are right below the pods cgroup.
  const bool guaranteed = pod.cgroup && parent_of(*pod.cgroup) == pods_cgroup_.path;
  pod.facts = {.uid = sandbox.uid,
               .namespace_name = sandbox.namespace_name,
               .name = sandbox.name,
               .guaranteed = guaranteed,
               .infrastructure = is_infrastructure(settings_, sandbox.namespace_name, sandbox.marks),
               .request_milli = sandbox.request_milli};
  return pod;
}

void Placer::refresh_grants() {
  const Result<void> refreshed = grants_ ? grants_->refresh() : Result<void>();
  if (!refreshed && std::exchange(grants_error_, refreshed.error().message) != refreshed.error().message)
    log({Severity::kError, grants_error_});
}

void Placer::log_container(Severity severity, const PodFacts& pod, const std::string& container,
                           const std::string& what) {
  log({.severity = severity,
       .message = fmt::format("{}/{}/{} {}", pod.namespace_name, pod.name, container, what),
       .fields = {{"NAMESPACE", pod.namespace_name}, {"POD", pod.name}, {"CONTAINER", container}}});
}

ContainerFacts Placer::facts_of(const PodFacts& pod, const RuntimeContainer& container) const {
  ContainerFacts facts{
      .id = container.id, .name = container.name, .request_milli = container.request_milli.value_or(0)};
  if (only_listens_) facts.request_milli = 0;
  if (grants_) facts.granted = grants_->of(pod.uid, container.name);
  if (exclusive_count(pod.guaranteed, facts.request_milli) > 0) facts.near_nodes = near_nodes(Root(), container);
  return facts;
}

Placer::ContainerEntry Placer::entry_for(const PodEntry& pod, const RuntimeContainer& container) const {
  return {.last_sent_cpus = CpuSet::parse(container.cpus).value_or(CpuSet()),
          .quota_is_set = container.quota_milli.has_value(),
          .started = container.started,
          .quota = container.quota_milli,
          .uid = pod.facts.uid,
          .sandbox_id = container.sandbox_id,
          .cgroup = cgroup_path(container.cgroups_path)};
}

// NRI cannot set the pause container's cpuset.
void Placer::run_sandbox(const Sandbox& sandbox) {
  enter(sandbox);
  needs_audit_ = true;
}

// By id, since a late event for an old sandbox must not free what the pod's new one uses.
void Placer::stop_sandbox(const std::string& sandbox_id) {
  const auto pod =
      std::ranges::find_if(pods_, [&](const auto& entry) { return entry.second.sandbox_id == sandbox_id; });
  if (pod == pods_.end()) return;
  const auto other = std::ranges::find_if(containers_, [&](const auto& entry) {
    return entry.second.uid == pod->first && entry.second.started && entry.second.sandbox_id != sandbox_id &&
           entry.second.cgroup && cgroups_.thread_count(*entry.second.cgroup) != std::size_t{0};
  });
  if (other == containers_.end()) return remove_pod(std::string(pod->first));
  // The pod lives on in its other sandbox.
  pod->second.sandbox_id = other->second.sandbox_id;
  pod->second.pause.reset();
  std::vector<std::string> stopped;
  for (const auto& [id, entry] : containers_) {
    if (entry.sandbox_id == sandbox_id) stopped.push_back(id);
  }
  for (const std::string& id : stopped) forget(id);
}

void Placer::remove_pod(const std::string& uid) {
  if (const auto pod = ledger_.pods().find(uid); pod != ledger_.pods().end()) {
    for (const auto& [id, container] : pod->second.running) containers_.erase(id);
    needs_audit_ = needs_audit_ || !pod->second.held.empty();
  }
  ledger_.remove_pod(uid);
  pods_.erase(uid);
}

Granted<Placer::Creation> Placer::create(const Sandbox& sandbox, const RuntimeContainer& container) {
  if (detect_other_placer(sandbox.marks, container)) return Creation{};
  refresh_grants();
  if (const auto known = containers_.find(container.id); known != containers_.end() && known->second.uid != sandbox.uid)
    forget(container.id);
  const PodFacts pod = enter(sandbox).facts;
  const ContainerFacts facts = facts_of(pod, container);
  // An init container's exit may be reported only after the next container's creation.
  forget_exited(pod.uid, &container);

  Granted<void> started = ledger_.start(pod, facts);
  if (!started) {
    sweep();
    enter(sandbox);
    started = ledger_.start(pod, facts);
  }
  if (!started) {
    ++refused_;
    log_container(Severity::kWarning, pod, container.name, "is refused: " + started.error().str());
    return tl::unexpected(started.error());
  }

  const Ledger::Pod& placed = ledger_.pods().at(pod.uid);
  const Ledger::Container& running = placed.running.at(container.id);
  const bool has_own = !running.own().empty();
  ContainerEntry& entry = containers_[container.id] = entry_for(pods_.at(pod.uid), container);
  entry.last_sent_cpus = ledger_.cpus_of(placed, running);
  if (has_own) {
    entry.quota_is_set = false;
    ++generation_;
    log_container(Severity::kInfo, pod, container.name, "gets CPUs " + entry.last_sent_cpus.str());
  }
  if (const std::optional<Warning> shortfall = shortfall_of(placed, running))
    log({Severity::kWarning, shortfall->message, {{"WARNING_ID", shortfall->id}}});
  return Creation{Assignment{containers_.find(container.id)->first, entry.last_sent_cpus.str(), has_own}, pending()};
}

void Placer::start(const Sandbox& sandbox, const RuntimeContainer& container) {
  if (!containers_.contains(container.id)) {
    // It was created after the runtime made its list, and before it began to send us events.
    refresh_grants();
    if (only_listens_) forget_exited(enter(sandbox).facts.uid, &container);
    adopt(enter(sandbox), container, {});
    ledger_.fill_shortfalls();
  }
  ContainerEntry& entry = containers_.at(container.id);
  entry.started = true;
  const bool has_own = !ledger_.pods().at(entry.uid).running.at(container.id).own().empty();
  if ((quiet_.is_enabled() && has_own) || request_of(pods_.at(entry.uid), container.name) != TuningRequest())
    ++quiet_starts_;
  // NRI cannot lift the pod's quota, and a runtime loses an update that meets a container between its creation and its
  // start.
  needs_audit_ = true;
}

Granted<Assignments> Placer::update(const std::string& container_id, const RuntimeContainer& wanted) {
  const auto entry = containers_.find(container_id);
  if (is_disabled() || entry == containers_.end()) return pending();
  const std::string uid = entry->second.uid;
  entry->second.only_shares = false;
  if (wanted.request_milli) {
    if (const Granted<void> resized = ledger_.resize(uid, container_id, *wanted.request_milli); !resized) {
      ++refused_;
      return tl::unexpected(resized.error());
    }
  }
  // The kubelet sends the quota with every resize.
  if (wanted.quota_milli) {
    entry->second.quota = wanted.quota_milli;
    entry->second.quota_is_set = true;
  }
  // A cpuset here, as from `crictl update`, is drift, which the reply overrides.
  if (!wanted.cpus.empty()) entry->second.last_sent_cpus = {};
  return pending();
}

void Placer::forget(const std::string& container_id) {
  const auto entry = containers_.extract(container_id);
  if (entry) ledger_.stop(entry.mapped().uid, container_id);
}

Assignments Placer::pending() {
  Assignments assignments;
  if (is_disabled()) return assignments;
  const std::string shared = ledger_.shared().str();
  assignments.reserve(containers_.size());
  for (auto& [id, entry] : containers_) {
    const CpuSet* cpus = &ledger_.shared();
    bool lifts_quota = false;
    // Most containers only share, and looking each up in the ledger would take most of a reply's time.
    if (!entry.only_shares) {
      const Ledger::Pod& pod = ledger_.pods().at(entry.uid);
      const Ledger::Container& container = pod.running.at(id);
      cpus = &ledger_.cpus_of(pod, container);
      lifts_quota = !container.own().empty() && std::exchange(entry.quota_is_set, false);
      entry.only_shares = !pod.facts.infrastructure && pod.due(container.facts) == 0 && container.facts.granted.empty();
    }
    if (entry.last_sent_cpus == *cpus && !lifts_quota) continue;
    entry.last_sent_cpus = *cpus;
    assignments.push_back({id, cpus == &ledger_.shared() ? shared : cpus->str(), lifts_quota});
  }
  if (!assignments.empty()) ++generation_;
  return assignments;
}

// We are the last plugin, so a cpuset in a request is the static policy's or an earlier plugin's. The exception
// is a management pod, to which CRI-O's workload drop-in gives one.
bool Placer::detect_other_placer(const PodMarks& pod, const RuntimeContainer& container) {
  if (!container.cpus.empty() && !pod.management && !is_disabled()) {
    disabled_reason_ = fmt::format(
        "a container arrived with the cpuset {}, so another NRI plugin or the kubelet's static policy places "
        "containers; "
        "turn that off, and restart coreward",
        in_quotes(container.cpus));
    log({Severity::kError, "placing nothing: " + disabled_reason_});
  }
  return is_disabled();
}

PlacementState Placer::state() const {
  if (remembered_) return *remembered_;
  PlacementState state;
  state.inactive = disabled_reason_;
  state.has_other_placer = is_disabled();
  state.reserved = ledger_.rules().pools.reserved;
  state.shared_pool = ledger_.rules().pools.shared;
  state.pods = ledger_.pods();
  state.unplaced = unplaced_;
  state.refused = refused_;
  // Beside another placer we want nothing of any cgroup.
  if (is_disabled()) return state;
  for (const auto& [uid, pod] : pods_) {
    if (pod.pause) state.sandboxes[uid] = {*pod.pause, pod.quota};
  }
  for (const auto& [id, container] : containers_) {
    if (container.cgroup) state.containers[id] = {*container.cgroup, container.quota, container.started};
  }
  return state;
}

TuningRequest Placer::request_of(const PodEntry& pod, const std::string& container) const {
  const bool may_ask = quiet_.allows_tuning() && is_in_namespaces(quiet_.tuning_namespaces, pod.facts.namespace_name);
  return may_ask ? TuningRequest::of(pod.marks.tuning, container) : TuningRequest();
}

Tuning Placer::tuning() const {
  Tuning tuning{.runtime_is_crio = runtime_is_crio_};
  for (const auto& [uid, pod] : pods_) {
    if (pod.marks.tuning.empty() || !ledger_.pods().contains(uid)) continue;
    for (const auto& [id, container] : ledger_.pods().at(uid).running) {
      const ContainerEntry& entry = containers_.at(id);
      TuningRequest request = request_of(pod, container.facts.name);
      if (request == TuningRequest()) continue;
      tuning.containers.push_back({.uid = uid,
                                   .namespace_name = pod.facts.namespace_name,
                                   .pod = pod.facts.name,
                                   .name = container.facts.name,
                                   .cgroup = entry.started ? entry.cgroup.value_or("") : "",
                                   .request = std::move(request)});
    }
  }
  return tuning;
}

PlacerReport Placer::take_report() {
  // An audit will write these cpusets. If they later return to what the runtime was last sent, it has to write them
  // again all the same.
  for (const auto& [uid, pod] : ledger_.pods()) {
    for (const auto& [id, container] : pod.running) {
      CpuSet& last_sent = containers_.at(id).last_sent_cpus;
      if (last_sent != ledger_.cpus_of(pod, container)) last_sent = {};
    }
  }
  return {.state = state(),
          .generation = generation_,
          .is_synchronized = !remembered_,
          .needs_audit = std::exchange(needs_audit_, false),
          .log = std::exchange(log_, {}),
          .tuning = tuning(),
          .quiet_starts = quiet_starts_};
}

}  // namespace coreward
