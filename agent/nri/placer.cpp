#include "agent/nri/placer.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "agent/nri/runtime.h"
#include "topology/base/text.h"

namespace coreward {

Placer::Placer(PlacerSettings settings, CgroupProbe cgroups, Placement remembered)
    : settings_(std::move(settings.pods)),
      pods_cgroup_(std::move(settings.pods_cgroup)),
      isolated_resource_(std::move(settings.isolated_resource)),
      root_(settings.root),
      devices_(settings.root),
      quiet_(std::move(settings.quiet)),
      only_listens_(settings.only_listens),
      makes_partitions_(settings.makes_partitions),
      cgroups_(std::move(cgroups)),
      ledger_(std::move(settings.rules)),
      remembered_(std::move(remembered)),
      unplaced_(remembered_->unplaced),
      last_unplaced_at_(remembered_->last_unplaced_at),
      refused_(remembered_->refused) {}

void Placer::reconfigure(PlacerSettings settings) {
  settings_ = std::move(settings.pods);
  isolated_resource_ = std::move(settings.isolated_resource);
  quiet_ = std::move(settings.quiet);
  makes_partitions_ = settings.makes_partitions;
  follow_settings(std::move(settings.rules));
}

void Placer::follow_settings(PlacementRules rules) {
  ledger_.set_rules(std::move(rules));
  for (auto& [uid, pod] : pods_) {
    const auto placed = ledger_.pods().find(uid);
    if (placed != ledger_.pods().end() && stays_exclusive(&placed->second)) continue;
    pod.facts.infrastructure = is_infrastructure(settings_, pod.facts.namespace_name, pod.marks);
    ledger_.set_infrastructure(uid, pod.facts.infrastructure);
  }
  for (auto& [id, container] : containers_) container.only_shares = false;
  needs_audit_ = true;
}

// Under pods.keep_exclusive, a pod with CPUs of its own does not become an infrastructure pod.
bool Placer::stays_exclusive(const Ledger::Pod* pod) const {
  return settings_.keeps_exclusive() && pod != nullptr &&
         std::ranges::any_of(pod->running, [](const auto& entry) { return !entry.second.own().empty(); });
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
  pod.has_runtime_class = sandbox.has_runtime_class;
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

void Placer::refresh_devices() {
  const Result<void> refreshed = only_listens_ ? Result<void>() : devices_.refresh();
  const std::string error = refreshed ? "" : refreshed.error().message;
  if (std::exchange(devices_error_, error) != error && !refreshed)
    log({.message = error, .severity = Severity::kError});
}

ContainerFacts Placer::facts_of(const PodFacts& pod, const RuntimeContainer& container) const {
  ContainerFacts facts{
      .id = container.id, .name = container.name, .request_milli = container.request_milli.value_or(0)};
  if (only_listens_) facts.request_milli = 0;
  const AllocationRules& rules = ledger_.rules().allocation;
  const bool aligns_pods = rules.scope == TopologyScope::kPod && rules.policy != TopologyPolicy::kNone;
  for (const DeviceGrant& grant : devices_.get().grants_of(pod.uid, std::nullopt)) {
    const bool is_own = grant.container == container.name;
    if (is_own || aligns_pods) facts.locality.devices |= grant.nodes;
    if (!is_own || grant.resource != isolated_resource_) continue;
    for (const std::string& id : grant.ids) facts.granted |= CpuSet::parse(id).value_or(CpuSet());
  }
  // A resize can give any container of a Guaranteed pod CPUs of its own.
  if (!pod.guaranteed) return facts;
  facts.locality.memory = CpuSet::parse(container.mems).value_or(CpuSet());
  facts.locality.devices |= nodes_of_device_files(root_, container);
  facts.locality.is_known = devices_error_.empty();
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

void Placer::resize_sandbox(const std::string& sandbox_id, std::int64_t limit_milli, std::int64_t overhead_milli) {
  for (auto& [uid, pod] : pods_) {
    if (pod.sandbox_id != sandbox_id) continue;
    pod.quota = limit_milli + overhead_milli;
    if (!pod.facts.guaranteed) continue;
    pod.facts.request_milli = limit_milli;
    ledger_.resize_pod(uid, limit_milli);
  }
}

// By id, since a late event for an old sandbox must not free what the pod's new one uses.
void Placer::stop_sandbox(const std::string& sandbox_id) {
  const auto pod =
      std::ranges::find_if(pods_, [&](const auto& entry) { return entry.second.sandbox_id == sandbox_id; });
  if (pod == pods_.end()) return;
  refresh_partitions();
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
  std::erase_if(refusals_, [&](const auto& entry) { return entry.first.first == uid; });
}

Granted<Placer::Creation> Placer::create(const Sandbox& sandbox, const RuntimeContainer& container) {
  if (detect_other_placer(sandbox.marks, container)) return Creation{};
  refresh_devices();
  if (const auto known = containers_.find(container.id); known != containers_.end() && known->second.uid != sandbox.uid)
    forget(container.id);
  const PodFacts pod = enter(sandbox).facts;
  const ContainerFacts facts = facts_of(pod, container);
  // An init container's exit may be reported only after the next container's creation.
  forget_exited(pod.uid, &container);
  refresh_partitions();
  needs_sweep_ = needs_sweep_ || runtime_is_crio_;

  Granted<void> started = ledger_.start(pod, facts);
  if (!started) {
    sweep();
    enter(sandbox);
    started = ledger_.start(pod, facts);
  }
  if (!started) return refuse(pod, container.name, /*is_resize=*/false, started.error());
  refusals_.erase({pod.uid, container.name});
  const Ledger::Pod& placed = ledger_.pods().at(pod.uid);
  const Ledger::Container& running = placed.running.at(container.id);
  const bool has_own = !running.own().empty();
  ContainerEntry& entry = containers_[container.id] = entry_for(pods_.at(pod.uid), container);
  entry.last_sent_cpus = ledger_.cpus_of(placed, running);
  // On v1 a container cannot start with a CPU that its pod's cgroup has not got back yet. An audit adds that later.
  if (!pod.guaranteed && !has_own && entry.cgroup) {
    const CpuSet allowed = cgroups_.v1_cpus(parent_of(*entry.cgroup)).value_or(CpuSet());
    const CpuSet& pool =
        allowed.intersects(entry.last_sent_cpus) ? entry.last_sent_cpus : ledger_.rules().pools.reserved;
    if (allowed.intersects(pool)) entry.last_sent_cpus = allowed & pool;
  }
  entry.created_with = entry.last_sent_cpus;
  entry.logged_cpus = running.own();
  if (has_own) {
    entry.quota_is_set = false;
    ++generation_;
    log_container(pod, container.name,
                  {.message = "gets CPUs " + entry.last_sent_cpus.str(), .severity = Severity::kInfo});
    const CpuSet near = ledger_.rules().topology.cpus_on(facts.locality.devices);
    if (!near.empty() && !near.includes(running.exclusive))
      log_container(pod, container.name,
                    {"away-from-device", "is away from its devices on NUMA node " + facts.locality.devices.str()});
  }
  if (const std::optional<Diagnostic> shortfall = shortfall_of(placed, running)) log(*shortfall);
  return Creation{Assignment{containers_.find(container.id)->first, entry.last_sent_cpus.str(), has_own}, pending()};
}

void Placer::start(const Sandbox& sandbox, const RuntimeContainer& container) {
  if (!containers_.contains(container.id)) {
    // It was created after the runtime made its list, and before it began to send us events.
    refresh_devices();
    if (only_listens_) forget_exited(enter(sandbox).facts.uid, &container);
    adopt(enter(sandbox), container, {});
    ledger_.fill_shortfalls();
  }
  ContainerEntry& entry = containers_.at(container.id);
  entry.started = true;
  // CRI-O drops an update for a container that it is still creating, so the next reply may have to repeat it.
  if (!container.cpus.empty()) entry.last_sent_cpus = CpuSet::parse(container.cpus).value_or(CpuSet());
  const bool has_own = !ledger_.pods().at(entry.uid).running.at(container.id).own().empty();
  if (((quiet_.is_enabled() || makes_partitions_) && has_own) ||
      request_of(pods_.at(entry.uid), container.name) != TuningRequest())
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
    refresh_partitions();
    const std::optional<std::string>& cgroup = entry->second.cgroup;
    const CpuSet runs_on = cgroup ? cgroups_.effective_cpus(*cgroup).value_or(CpuSet()) : CpuSet();
    const Ledger::Pod& pod = ledger_.pods().at(uid);
    const std::string name = pod.running.at(container_id).facts.name;
    if (const Granted<void> resized = ledger_.resize(uid, container_id, *wanted.request_milli, runs_on); !resized)
      return refuse(pod.facts, name, /*is_resize=*/true, resized.error());
    refusals_.erase({uid, name});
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
  if (!entry) return;
  ledger_.stop(entry.mapped().uid, container_id);
  // Its partition should have ended before the pod's next container is created.
  needs_audit_ = needs_audit_ || (makes_partitions_ && !entry.mapped().logged_cpus.empty());
  // containerd never reports the end of a pod that is older than its own last start.
  needs_sweep_ = needs_sweep_ || !entry.mapped().logged_cpus.empty();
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
    log({.message = "placing nothing: " + disabled_reason_, .severity = Severity::kError});
  }
  return is_disabled();
}

}  // namespace coreward
