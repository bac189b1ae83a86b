#include "agent/nri/placer.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "agent/log.h"
#include "agent/nri/locality.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

bool has_own_cpus(const Ledger::Pod& pod) {
  return std::any_of(pod.running.begin(), pod.running.end(),
                     [](const auto& entry) { return !entry.second.own().empty(); });
}

void log_container(Severity severity, const PodFacts& pod, const std::string& container, const std::string& what) {
  log(severity, fmt::format("{}/{}/{} {}", pod.namespace_name, pod.name, container, what),
      {{"NAMESPACE", pod.namespace_name}, {"POD", pod.name}, {"CONTAINER", container}});
}

}  // namespace

Placer::Placer(PlacerSettings settings, ContainerCgroups& cgroups, PlacementState remembered)
    : settings_(std::move(settings.pods)),
      pods_cgroup_(std::move(settings.pods_cgroup)),
      grants_(std::move(settings.grants)),
      cgroups_(cgroups),
      ledger_(std::move(settings.rules)),
      remembered_(std::move(remembered)),
      lifted_(remembered_->lifted),
      unplaced_(remembered_->unplaced),
      refused_(remembered_->refused) {}

void Placer::reconfigure(PlacerSettings settings) {
  settings_ = std::move(settings.pods);
  grants_ = std::move(settings.grants);
  ledger_.set_rules(std::move(settings.rules));
  for (auto& [uid, pod] : pods_) {
    pod.facts.infrastructure = is_infrastructure(settings_, pod.facts.namespace_name, pod.marks);
    ledger_.set_infrastructure(uid, pod.facts.infrastructure);
  }
  behind_ = true;
}

Assignments Placer::synchronize(const std::vector<Sandbox>& sandboxes,
                                const std::vector<RuntimeContainer>& containers) {
  const Ledger::Pods remembered = remembered_ ? std::move(remembered_->pods) : Ledger::Pods(ledger_.pods());
  remembered_.reset();
  ledger_ = Ledger(ledger_.rules());
  pods_.clear();
  containers_.clear();
  refresh_grants();

  // The list has stopped sandboxes too, and does not say which.
  std::map<std::string_view, const Sandbox*> by_id;
  std::set<std::string_view> in_use;
  for (const RuntimeContainer& container : containers) {
    if (container.started) in_use.insert(container.sandbox_id);
  }
  for (const Sandbox& sandbox : sandboxes) {
    by_id[sandbox.id] = &sandbox;
    const std::optional<CgroupName> pause = cgroup_below(pods_cgroup_, sandbox.cgroups_path);
    // Of a pod's two sandboxes that both run, the one with the containers counts.
    const bool is_preferred = !pods_.contains(sandbox.uid) || in_use.contains(sandbox.id);
    if (pause && is_preferred && cgroups_.thread_count(*pause) != std::size_t{0}) enter(sandbox);
  }
  // Those that run claim their CPUs first. One that was only created may have been given up for another of its name.
  std::set<std::pair<std::string_view, std::string_view>> names;
  for (const bool started : {true, false}) {
    for (const RuntimeContainer& container : containers) {
      const auto sandbox = by_id.find(container.sandbox_id);
      if (container.started != started || sandbox == by_id.end()) continue;
      const std::string& uid = sandbox->second->uid;
      if (!names.emplace(uid, container.name).second && !started) continue;
      adopt(pods_.contains(uid) ? pods_.at(uid) : enter(*sandbox->second), container, remembered);
    }
  }
  std::erase_if(lifted_, [this](const auto& entry) { return !cgroups_.cpus(entry.second.cgroup); });
  for (const auto& [uid, pod] : pods_) {
    const auto found = remembered.find(uid);
    if (found == remembered.end()) continue;
    Ledger::Pod history = found->second;
    history.facts.infrastructure = pod.facts.infrastructure;
    ledger_.adopt_history(history);
  }
  ledger_.fill_shortfalls();
  recall_lifted_quotas();
  return pending();
}

// If our state was lost, the runtime still lists the quota that each pod had, and a Guaranteed container's is its
// request.
void Placer::recall_lifted_quotas() {
  for (const auto& [uid, placed] : ledger_.pods()) {
    const PodEntry& pod = pods_.at(uid);
    if (!pod.quota || !pod.cgroup || !has_own_cpus(placed) || is_disabled()) continue;
    const auto recall = [this](const CgroupName& cgroup, std::int64_t milli) {
      if (!lifted_.contains(cgroup.path) && !cgroups_.quota(cgroup) && cgroups_.check_legible(cgroup))
        lifted_[cgroup.path] = {cgroup, milli};
    };
    // After a resize the sandbox still shows its first size.
    std::int64_t requested = 0;
    for (const auto& [id, container] : placed.running) {
      const std::int64_t milli = container.facts.request_milli;
      requested += milli;
      const std::optional<CgroupName>& cgroup = containers_.at(id).cgroup;
      if (cgroup && !container.own().empty()) recall(*cgroup, pod.facts.guaranteed && milli > 0 ? milli : *pod.quota);
    }
    recall(*pod.cgroup, std::max(*pod.quota, requested));
  }
}

// After its own restart, CRI-O lists a resized container as it was created. The quota tells which size is in force,
// because the kubelet sets one at every resize: if the one that we lifted is still lifted, we have missed none.
bool Placer::is_listed_with_old_size(const ContainerEntry& entry, std::int64_t listed, std::int64_t remembered) const {
  if (!entry.cgroup || listed == remembered || remembered == 0) return false;
  const std::optional<std::int64_t> quota = cgroups_.quota(*entry.cgroup);
  return quota ? std::abs(*quota - remembered) < std::abs(*quota - listed) : lifted_.contains(entry.cgroup->path);
}

void Placer::adopt(const PodEntry& pod, const RuntimeContainer& container, const Ledger::Pods& remembered) {
  if (containers_.contains(container.id)) return;
  ContainerEntry& entry = containers_[container.id] = entry_for(pod, container);
  ContainerFacts facts = facts_of(pod.facts, container);
  const auto known = remembered.find(pod.facts.uid);
  const Ledger::Container* before = known != remembered.end() && known->second.running.contains(container.id)
                                        ? &known->second.running.at(container.id)
                                        : nullptr;
  if (before != nullptr && pod.facts.guaranteed &&
      is_listed_with_old_size(entry, facts.request_milli, before->facts.request_milli)) {
    facts.request_milli = before->facts.request_milli;
    if (entry.quota) entry.quota = facts.request_milli;
    facts.near_nodes = before->facts.near_nodes;
  }
  if ((before == nullptr || before->exclusive.empty()) && ledger_.repeats_pod_request(pod.facts, facts))
    facts.request_milli = 0;
  // What we remember is newer than what the runtime was told, if we moved the container through its cgroup.
  const CpuSet claim = before != nullptr && before->facts.request_milli == facts.request_milli ? before->exclusive
                       : entry.told.size() == exclusive_count(pod.facts.guaranteed, facts.request_milli) ? entry.told
                                                                                                         : CpuSet();
  if (container.cpus.empty() && !is_disabled()) {
    ++unplaced_;
    log_container(Severity::kWarning, pod.facts, container.name,
                  "started while coreward was away, and is placed only now");
  }
  ledger_.adopt(pod.facts, facts, claim);
}

Placer::PodEntry& Placer::enter(const Sandbox& sandbox) {
  const auto [entry, is_new] = pods_.try_emplace(sandbox.uid);
  PodEntry& pod = entry->second;
  if (!is_new && pod.sandbox_id == sandbox.id) return pod;
  pod.sandbox_id = sandbox.id;
  pod.marks = sandbox.marks;
  pod.quota = sandbox.quota_milli;
  pod.cgroup = cgroup_below(pods_cgroup_, sandbox.cgroup_parent);
  pod.pause = cgroup_below(pods_cgroup_, sandbox.cgroups_path);
  // The other classes have a cgroup of their own in between.
  const bool guaranteed = pod.cgroup && parent_of(pod.cgroup->path) == pods_cgroup_.path;
  pod.facts = {sandbox.uid,
               sandbox.namespace_name,
               sandbox.name,
               guaranteed,
               is_infrastructure(settings_, sandbox.namespace_name, sandbox.marks),
               sandbox.request_milli};
  return pod;
}

void Placer::refresh_grants() {
  if (grants_) complain(grants_->refresh());
}

ContainerFacts Placer::facts_of(const PodFacts& pod, const RuntimeContainer& container) const {
  ContainerFacts facts{container.id, container.name, container.request_milli.value_or(0)};
  if (grants_) facts.granted = grants_->of(pod.uid, container.name);
  if (exclusive_count(pod.guaranteed, facts.request_milli) > 0) facts.near_nodes = near_nodes(Root(), container);
  return facts;
}

Placer::ContainerEntry Placer::entry_for(const PodEntry& pod, const RuntimeContainer& container) const {
  return {pod.facts.uid,         cgroup_below(pods_cgroup_, container.cgroups_path),
          container.started,     CpuSet::parse(container.cpus).value_or(CpuSet()),
          container.quota_milli, !is_disabled(),
          container.sandbox_id};
}

void Placer::run_sandbox(const Sandbox& sandbox) { ensure_pod(enter(sandbox)); }

// By id, since a late event for an old sandbox must not free what the pod's new one uses.
void Placer::stop_sandbox(const std::string& sandbox_id) {
  const auto pod = std::find_if(pods_.begin(), pods_.end(),
                                [&](const auto& entry) { return entry.second.sandbox_id == sandbox_id; });
  if (pod == pods_.end()) return;
  const auto other = std::find_if(containers_.begin(), containers_.end(), [&](const auto& entry) {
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
    behind_ = behind_ || !pod->second.held.empty();
  }
  if (const auto pod = pods_.find(uid); pod != pods_.end() && pod->second.cgroup)
    std::erase_if(lifted_, [&](const auto& entry) { return is_within(entry.first, pod->second.cgroup->path); });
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
  entry.told = ledger_.cpus_of(placed, running);
  if (has_own) lift_in_reply(entry);
  if (has_own) log_container(Severity::kInfo, pod, container.name, "gets CPUs " + entry.told.str());
  if (const std::optional<Warning> shortfall = shortfall_of(placed, running))
    log(Severity::kWarning, shortfall->message, {{"WARNING_ID", shortfall->id}});
  return Creation{Assignment{container.id, entry.told.str(), has_own}, pending()};
}

void Placer::start(const Sandbox& sandbox, const RuntimeContainer& container) {
  if (!containers_.contains(container.id)) {
    // It slipped in between the runtime's list and its first event.
    refresh_grants();
    adopt(enter(sandbox), container, {});
    ledger_.fill_shortfalls();
    behind_ = true;
  }
  ContainerEntry& entry = containers_.at(container.id);
  entry.started = true;
  // A runtime loses an update that meets a container between its creation and its start.
  const Ledger::Pod& pod = ledger_.pods().at(entry.uid);
  if (ensure_cpus(entry.cgroup, ledger_.cpus_of(pod, pod.running.at(container.id)))) entry.told = {};
  ensure_pod(pods_.at(entry.uid));
}

Granted<Assignments> Placer::update(const std::string& container_id, const RuntimeContainer& wanted) {
  const auto entry = containers_.find(container_id);
  if (is_disabled() || entry == containers_.end()) return pending();
  const std::string uid = entry->second.uid;
  if (wanted.request_milli) {
    if (const Granted<void> resized = ledger_.resize(uid, container_id, *wanted.request_milli); !resized) {
      ++refused_;
      return tl::unexpected(resized.error());
    }
  }
  // The kubelet sends the quota with every resize.
  if (wanted.quota_milli) entry->second.quota = wanted.quota_milli;
  // A cpuset here, as from `crictl update`, is drift, which the reply overrides.
  if (!wanted.cpus.empty()) entry->second.told = {};
  return pending();
}

void Placer::forget(const std::string& container_id) {
  const auto entry = containers_.extract(container_id);
  if (!entry) return;
  ledger_.stop(entry.mapped().uid, container_id);
  if (entry.mapped().cgroup) lifted_.erase(entry.mapped().cgroup->path);
}

// Whether there is a quota to lift.
bool Placer::lift_in_reply(ContainerEntry& entry) {
  if (entry.quota && entry.cgroup) lifted_[entry.cgroup->path] = {*entry.cgroup, *entry.quota};
  return std::exchange(entry.quota, std::nullopt).has_value();
}

Assignments Placer::pending() {
  Assignments assignments;
  if (is_disabled()) return assignments;
  const std::string shared = ledger_.shared().str();
  for (const auto& [uid, pod] : ledger_.pods()) {
    for (const auto& [id, container] : pod.running) {
      ContainerEntry& entry = containers_.at(id);
      const CpuSet& cpus = ledger_.cpus_of(pod, container);
      const bool lifts_quota = !container.own().empty() && lift_in_reply(entry);
      if (entry.told == cpus && !lifts_quota) continue;
      entry.told = cpus;
      assignments.push_back({id, &cpus == &ledger_.shared() ? shared : cpus.str(), lifts_quota});
    }
  }
  return assignments;
}

bool Placer::audit(std::chrono::milliseconds budget) {
  const auto deadline = std::chrono::steady_clock::now() + budget;
  if (std::exchange(behind_, false)) audited_up_to_.clear();
  for (auto pod = pods_.upper_bound(audited_up_to_); pod != pods_.end(); ++pod) {
    ensure_pod(pod->second);
    if (const auto placed = ledger_.pods().find(pod->first); placed != ledger_.pods().end()) {
      for (const auto& [id, container] : placed->second.running) {
        ContainerEntry& entry = containers_.at(id);
        if (!entry.started) continue;
        // The CPUs may return to what the runtime was last told, and it must then write them all the same.
        if (ensure_cpus(entry.cgroup, ledger_.cpus_of(placed->second, container))) entry.told = {};
        ensure_quota(entry.cgroup, !container.own().empty());
        if (entry.cgroup) ensure_cpus(conmon_beside(*entry.cgroup), cpus_for_helpers());
      }
    }
    audited_up_to_ = pod->first;
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  audited_up_to_.clear();
  return true;
}

void Placer::sweep() {
  std::vector<std::string> gone;
  for (const auto& [uid, pod] : pods_) {
    forget_exited(uid);
    const auto placed = ledger_.pods().find(uid);
    // CRI-O runs no pause container, so for it only a cgroup that is gone counts.
    const bool idle = placed == ledger_.pods().end() || placed->second.running.empty();
    if (idle && pod.cgroup && !cgroups_.cpus(*pod.cgroup)) gone.push_back(uid);
  }
  for (const std::string& uid : gone) remove_pod(uid);
}

// A container is also over once a `successor` of its name is created.
void Placer::forget_exited(const std::string& uid, const RuntimeContainer* successor) {
  const auto pod = ledger_.pods().find(uid);
  if (pod == ledger_.pods().end()) return;
  std::vector<std::string> exited;
  for (const auto& [id, container] : pod->second.running) {
    const ContainerEntry& entry = containers_.at(id);
    const bool replaced = successor != nullptr && successor->name == container.facts.name && successor->id != id;
    const bool is_empty = entry.started && entry.cgroup && cgroups_.thread_count(*entry.cgroup) == std::size_t{0};
    if (replaced || (is_empty && !works_in_its_sandbox(pods_.at(uid)))) exited.push_back(id);
  }
  for (const std::string& id : exited) forget(id);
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
    log(Severity::kError, "placing nothing: " + disabled_reason_);
  }
  return is_disabled();
}

bool Placer::ensure_cpus(const std::optional<CgroupName>& cgroup, const CpuSet& cpus) {
  if (!cgroup || cpus.empty() || is_disabled() || cgroups_.cpus(*cgroup).value_or(cpus) == cpus) return false;
  complain(cgroups_.set_cpus(*cgroup, cpus));
  return true;
}

// A quota that we have lifted returns when the CPUs that stood in for it go.
void Placer::ensure_quota(const std::optional<CgroupName>& cgroup, bool is_lifted) {
  if (!cgroup || is_disabled() || (!is_lifted && !lifted_.contains(cgroup->path))) return;
  const std::optional<std::int64_t> quota = cgroups_.quota(*cgroup);
  if (quota) lifted_[cgroup->path] = {*cgroup, *quota};
  if (quota.has_value() == is_lifted)
    complain(cgroups_.set_quota(*cgroup, is_lifted ? std::nullopt : std::optional(lifted_.at(cgroup->path).milli)));
}

// A pause container is one thread. Kata and gVisor run all of a pod's work in that cgroup, or elsewhere in the pod's,
// and leave the containers' own empty. The runtime handler's name would not tell, since the administrator chooses it.
// What cannot be read counts as work, so that nothing is freed for it.
bool Placer::works_in_its_sandbox(const PodEntry& pod) const {
  constexpr std::size_t kUnknownCount = std::numeric_limits<std::size_t>::max();
  if (pod.pause && cgroups_.thread_count(*pod.pause).value_or(kUnknownCount) > 1) return true;
  if (!pod.cgroup) return false;
  std::size_t explained = 1;
  for (const auto& [id, container] : containers_) {
    if (container.uid != pod.facts.uid || !container.cgroup) continue;
    for (const std::optional<CgroupName>& cgroup : {container.cgroup, conmon_beside(*container.cgroup)})
      explained += cgroup ? cgroups_.thread_count(*cgroup).value_or(0) : 0;
  }
  return cgroups_.thread_count(*pod.cgroup).value_or(kUnknownCount) > explained;
}

const CpuSet& Placer::cpus_for_helpers() const {
  const CpuSet& reserved = ledger_.rules().pools.reserved;
  return reserved.empty() ? ledger_.shared() : reserved;
}

// Empty, which writes nothing, where that is unknown.
CpuSet Placer::cpus_for_sandbox(const PodEntry& pod) const {
  const std::optional<std::size_t> threads = pod.pause ? cgroups_.thread_count(*pod.pause) : std::nullopt;
  if (!threads) return {};
  if (*threads <= 1 || pod.facts.infrastructure) return cpus_for_helpers();
  CpuSet cpus;
  if (const auto placed = ledger_.pods().find(pod.facts.uid); placed != ledger_.pods().end()) {
    for (const auto& [id, container] : placed->second.running) cpus |= ledger_.cpus_of(placed->second, container);
  }
  return cpus.empty() ? ledger_.shared() : cpus;
}

// NRI reaches neither the pause container nor the pod's own quota.
void Placer::ensure_pod(const PodEntry& pod) {
  ensure_cpus(pod.pause, cpus_for_sandbox(pod));
  const auto placed = ledger_.pods().find(pod.facts.uid);
  if (placed != ledger_.pods().end() && !placed->second.running.empty())
    ensure_quota(pod.cgroup, has_own_cpus(placed->second));
}

void Placer::complain(const Result<void>& outcome) {
  if (!outcome && std::exchange(last_complaint_, outcome.error().message) != outcome.error().message)
    log(Severity::kError, last_complaint_);
}

PlacementState Placer::state() const {
  if (remembered_) return *remembered_;
  PlacementState state{
      0,        disabled_reason_, ledger_.rules().pools.reserved, ledger_.free(), ledger_.pods(), {}, unplaced_,
      refused_, lifted_};
  for (const auto& [uid, pod] : pods_) {
    if (pod.pause) state.cgroups.push_back(*pod.pause);
  }
  for (const auto& [id, container] : containers_) {
    if (!container.cgroup || !container.is_ours) continue;
    state.cgroups.push_back(*container.cgroup);
    if (std::optional<CgroupName> conmon = conmon_beside(*container.cgroup))
      state.cgroups.push_back(*std::move(conmon));
  }
  return state;
}

std::set<std::string> Placer::quota_files() const {
  std::set<std::string> files;
  for (const auto& [uid, pod] : ledger_.pods()) {
    if (const auto& cgroup = pods_.at(uid).cgroup; cgroup && has_own_cpus(pod))
      files.insert(cgroups_.quota_file(*cgroup));
  }
  return files;
}

}  // namespace coreward
