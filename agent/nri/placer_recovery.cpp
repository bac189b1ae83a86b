// How the placer catches up with what it has missed: while it was away, and when the runtime does not tell.
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <set>

#include "agent/nri/placer.h"
#include "cgroupfs/container_files.h"

namespace coreward {
namespace {

template <class Map>
const typename Map::mapped_type* find_in(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

// After its own restart, CRI-O lists a resized container as it was created. The quota tells which size is in force,
// because the kubelet sets one at every resize: if the one that we lifted is still lifted, we have missed none.
bool is_listed_with_old_size(std::int64_t listed, std::int64_t remembered, std::optional<std::int64_t> quota,
                             bool was_lifted) {
  return quota ? std::abs(*quota - remembered) < std::abs(*quota - listed) : was_lifted;
}

bool has_pinned_inheritor(const Ledger::Pod* pod) {
  return pod != nullptr && std::ranges::any_of(pod->running, [&](const auto& entry) {
           return !entry.second.exclusive.empty() && pod->inheritors.contains(entry.second.facts.name);
         });
}

// Our ledger proves nothing here, since a reply may have come too late for the runtime. A cpuset proves nothing either
// if the state was saved while we waited for the runtime's list: a run that died may have placed the container late.
bool was_created_unplaced(const RuntimeContainer& container, bool is_remembered, const Placement& remembered) {
  return container.cpus.empty() || (!is_remembered && remembered.knows_containers() && !remembered.inactive.empty());
}

}  // namespace

CgroupProbe make_cgroup_probe(const Root& root, const Hierarchy& hierarchy) {
  return {
      .exists = [=](const std::string& path) { return ContainerFiles(root, hierarchy, path).exists(); },
      .thread_count = [=](const std::string& path) { return count_threads(root, hierarchy, path); },
      .quota =
          [=](const std::string& path) { return ContainerFiles(root, hierarchy, path).with_lowest_quota().quota(); },
      .effective_cpus = [=](const std::string& path) { return ContainerFiles(root, hierarchy, path).effective_cpus(); },
      .partitioned_cpus = [=](const std::string& path) { return read_partitioned_cpus(root, hierarchy, path); },
      .v1_cpus =
          [=](const std::string& path) {
            return hierarchy.is_v1() ? CgroupFiles{root, hierarchy, path}.cpuset(row_of(Kind::kCpus).file)
                                     : std::nullopt;
          }};
}

Assignments Placer::synchronize(const std::vector<Sandbox>& sandboxes,
                                const std::vector<RuntimeContainer>& containers) {
  const Placement remembered = state();
  remembered_.reset();
  ledger_ = Ledger(ledger_.rules());
  pods_.clear();
  containers_.clear();
  refresh_devices();

  // The list has stopped sandboxes too, and does not say which.
  std::map<std::string_view, const Sandbox*> by_id;
  std::set<std::string_view> in_use;
  for (const RuntimeContainer& container : containers) {
    if (container.started) in_use.insert(container.sandbox_id);
  }
  for (const Sandbox& sandbox : sandboxes) {
    by_id[sandbox.id] = &sandbox;
    // Of two sandboxes of a pod, the one with the containers counts, or else the one that we knew.
    const PodEntry* other = find_in(pods_, sandbox.uid);
    const RuntimeCgroup* known = find_in(remembered.sandboxes, sandbox.uid);
    const bool was_known = known != nullptr && known->path == cgroup_path(sandbox.cgroups_path);
    const bool is_preferred =
        other == nullptr || in_use.contains(sandbox.id) || (was_known && !in_use.contains(other->sandbox_id));
    if (is_preferred && is_alive(sandbox)) enter(sandbox);
  }
  // Running containers claim their CPUs first. The kubelet may have given up one that never started, and created
  // another of the same name.
  std::set<std::pair<std::string_view, std::string_view>> names;
  for (const bool started : {true, false}) {
    for (const RuntimeContainer& container : containers) {
      const auto sandbox = by_id.find(container.sandbox_id);
      if (container.started != started || sandbox == by_id.end()) continue;
      const std::string& uid = sandbox->second->uid;
      if (!names.emplace(uid, container.name).second && !started) continue;
      // One that may never start must not take the CPUs from one that runs. If it does start, it is adopted then.
      if (!started && has_pinned_inheritor(find_in(ledger_.pods(), uid))) continue;
      PodEntry& pod = pods_.contains(uid) ? pods_.at(uid) : enter(*sandbox->second);
      if (stays_exclusive(find_in(remembered.pods, uid))) pod.facts.infrastructure = false;
      adopt(pod, container, remembered);
    }
  }
  for (const auto& [uid, pod] : pods_) {
    if (!remembered.pods.contains(uid)) continue;
    Ledger::Pod history = remembered.pods.at(uid);
    history.facts.infrastructure = pod.facts.infrastructure;
    ledger_.adopt_history(history);
  }
  // The kubelet may wait for minutes before it tries a refused container again.
  refusals_.clear();
  for (const RefusedContainer& refused : remembered.refusals) {
    if (pods_.contains(refused.uid) && !names.contains({refused.uid, refused.container}))
      refusals_[{refused.uid, refused.container}] = {refused, std::nullopt};
  }
  refresh_partitions();
  ledger_.fill_shortfalls();
  ++generation_;
  // A runtime that restarts may never report the end of a pod that it was stopping.
  needs_sweep_ = true;
  return pending();
}

// CRI-O's sandbox has no process unless the pod shares its process namespace, so there only the pod's cgroup tells.
bool Placer::is_alive(const Sandbox& sandbox) const {
  const std::optional<std::string> cgroup =
      cgroup_path(runtime_is_crio_ ? sandbox.cgroup_parent : sandbox.cgroups_path);
  return cgroup && (runtime_is_crio_ ? cgroups_.exists(*cgroup) : cgroups_.thread_count(*cgroup) != std::size_t{0});
}

void Placer::adopt(const PodEntry& pod, const RuntimeContainer& container, const Placement& remembered) {
  if (containers_.contains(container.id)) return;
  ContainerEntry& entry = containers_[container.id] = entry_for(pod, container);
  ContainerFacts facts = facts_of(pod.facts, container);
  const Ledger::Pod* known = find_in(remembered.pods, pod.facts.uid);
  const Ledger::Container* before = known != nullptr ? find_in(known->running, container.id) : nullptr;
  const RuntimeCgroup* saved = find_in(remembered.containers, container.id);
  const bool was_lifted = before != nullptr && !before->own().empty() && saved != nullptr && saved->quota_milli;

  const std::int64_t milli_before = before != nullptr ? before->facts.request_milli : 0;
  if (runtime_is_crio_ && pod.facts.guaranteed && entry.cgroup && milli_before != 0 &&
      milli_before != facts.request_milli &&
      is_listed_with_old_size(facts.request_milli, milli_before, cgroups_.quota(*entry.cgroup), was_lifted)) {
    facts.request_milli = milli_before;
    if (entry.quota_is_set) entry.quota = milli_before;
  }
  // A Guaranteed container's quota equals its request, which may have changed since our state was saved.
  if (was_lifted && !entry.quota)
    entry.quota = facts.request_milli == milli_before ? saved->quota_milli : facts.request_milli;
  const Ledger::Run* last_run = known != nullptr ? find_in(known->last_runs, container.name) : nullptr;
  const bool inherits =
      last_run != nullptr ? known->inheritors.contains(container.name) : seems_to_inherit(pod, container);
  if (inherits && last_run != nullptr && last_run->request_milli == 0) facts.request_milli = 0;
  // What we remember is newer than what the runtime lists, if we moved the container through its cgroup.
  const bool has_right_size = entry.last_sent_cpus.size() == exclusive_count(pod.facts.guaranteed, facts.request_milli);
  const CpuSet claim = before != nullptr && milli_before == facts.request_milli ? before->exclusive
                       : has_right_size                                         ? entry.last_sent_cpus
                                                                                : CpuSet();
  entry.logged_cpus = before != nullptr ? before->own() : claim;
  // The runtime does not know of a cpuset that we wrote to the cgroup, and lists such a container as unplaced again.
  entry.was_placed_late = remembered.placed_late.contains(container.id);
  if (!entry.was_placed_late && !is_disabled() && was_created_unplaced(container, before != nullptr, remembered)) {
    entry.was_placed_late = true;
    count_late_placement(pod.facts, container.name, remembered.is_first_start);
  }
  ledger_.adopt(pod.facts, facts, claim, inherits);
}

// For a container whose creation we did not see. The runtime lists a pod with its first size, which a container with a
// request of its own may have outgrown, so the quotas are asked too.
bool Placer::seems_to_inherit(const PodEntry& pod, const RuntimeContainer& container) const {
  const std::int64_t milli = container.request_milli.value_or(0);
  if (!pod.facts.guaranteed || !is_whole_request(milli, pod.facts.request_milli)) return false;
  if (!pod.quota || !pod.cgroup) return true;
  // Only a container with CPUs of its own has lost its quota, and it is to keep them.
  if (!container.quota_milli) return false;
  const std::int64_t growth = cgroups_.quota(*pod.cgroup).value_or(*pod.quota) - *pod.quota;
  return is_whole_request(milli, pod.facts.request_milli + growth);
}

void Placer::refresh_partitions() {
  std::optional<CpuSet> partitioned = is_disabled() ? std::nullopt : cgroups_.partitioned_cpus(pods_cgroup_.path);
  if (!partitioned) return;
  // containerd removes a container's cgroup before it creates the pod's next one, but the kernel may take a moment to
  // end that partition.
  if (!runtime_is_crio_ && !partitioned->empty()) {
    for (const auto& [uid, pod] : ledger_.pods()) {
      for (const auto& [name, run] : pod.last_runs) *partitioned -= run.exclusive & pod.idle();
    }
  }
  const CpuSet before = ledger_.free();
  ledger_.set_partitioned(*partitioned);
  needs_audit_ = needs_audit_ || ledger_.free() != before;
}

// CRI-O sends neither Stop nor Remove when a creation fails. It makes a container's cgroup at the creation, and
// containerd only at the start, so there it takes the end of the pod to tell that none will come.
void Placer::forget_failed_creations(std::chrono::steady_clock::time_point now) {
  std::vector<std::string> failed;
  for (const auto& [id, entry] : containers_) {
    if (entry.started || now < entry.known_since + kCreationPatience) continue;
    const std::optional<std::string>& cgroup = runtime_is_crio_ ? entry.cgroup : pods_.at(entry.uid).cgroup;
    if (cgroup && !cgroups_.exists(*cgroup)) failed.push_back(id);
  }
  for (const std::string& id : failed) forget(id);
}

void Placer::sweep(std::chrono::steady_clock::time_point now) {
  refresh_partitions();
  forget_failed_creations(now);
  std::vector<std::string> gone;
  for (const auto& [uid, pod] : pods_) {
    forget_exited(uid);
    const Ledger::Pod* placed = find_in(ledger_.pods(), uid);
    // CRI-O runs no pause container, so an empty pod has ended only once its cgroup is gone.
    if ((placed == nullptr || placed->running.empty()) && pod.cgroup && !cgroups_.exists(*pod.cgroup))
      gone.push_back(uid);
  }
  for (const std::string& uid : gone) remove_pod(uid);
  std::erase_if(refusals_, [now](const auto& entry) { return entry.second.forgotten_at.value_or(now) < now; });
  needs_audit_ = true;
}

// The kubelet restarts a container under the same name with a new id, so a `successor` means that the old one has
// exited.
void Placer::forget_exited(const std::string& uid, const RuntimeContainer* successor) {
  const Ledger::Pod* pod = find_in(ledger_.pods(), uid);
  if (pod == nullptr) return;
  std::vector<std::string> exited;
  for (const auto& [id, container] : pod->running) {
    const ContainerEntry& entry = containers_.at(id);
    const bool replaced = successor != nullptr && successor->name == container.facts.name && successor->id != id;
    const bool is_empty = entry.started && entry.cgroup && cgroups_.thread_count(*entry.cgroup) == std::size_t{0};
    if (replaced || (is_empty && !works_in_its_sandbox(pods_.at(uid)))) exited.push_back(id);
  }
  for (const std::string& id : exited) forget(id);
}

// A pause container is one thread. Kata and gVisor run all of a pod's work in that cgroup, or elsewhere in the pod's,
// and leave the containers' own empty. The runtime handler's name would not tell, since the administrator chooses it.
// What cannot be read counts as work, so that nothing is freed for it.
bool Placer::works_in_its_sandbox(const PodEntry& pod) const {
  constexpr std::size_t kUnknownCount = std::numeric_limits<std::size_t>::max();
  if (pod.pause && cgroups_.thread_count(*pod.pause).value_or(kUnknownCount) > 1) return true;
  if (!pod.cgroup) return false;
  const auto threads_in = [this](const std::optional<std::string>& cgroup) {
    return cgroup ? cgroups_.thread_count(*cgroup).value_or(0) : 0;
  };
  std::size_t explained = 1 + (pod.pause ? threads_in(conmon_beside(*pod.pause)) : 0);
  for (const auto& [id, container] : ledger_.pods().at(pod.facts.uid).running) {
    const std::optional<std::string>& own = containers_.at(id).cgroup;
    if (own) explained += threads_in(own) + threads_in(conmon_beside(*own));
  }
  return cgroups_.thread_count(*pod.cgroup).value_or(kUnknownCount) > explained;
}

}  // namespace coreward
