// How a placer's memory reaches the next service. The runtime lists its containers only to a new connection, so the
// successor knows nothing but this.
#include <algorithm>
#include <limits>
#include <utility>

#include <handover.pb.h>

#include "agent/nri/placer.h"
#include "policy/cgroup_name.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using StoredLabels = google::protobuf::RepeatedPtrField<handover::Label>;

void store_labels(const Labels& labels, StoredLabels& stored) {
  for (const auto& [key, value] : labels) {
    handover::Label& label = *stored.Add();
    label.set_key(key);
    label.set_value(value);
  }
}

Labels labels_from(const StoredLabels& stored) {
  Labels labels;
  for (const handover::Label& label : stored) labels[label.key()] = label.value();
  return labels;
}

std::int64_t milliseconds_of(std::chrono::steady_clock::time_point time) {
  return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

std::chrono::steady_clock::time_point time_from(std::int64_t milliseconds) {
  // A hundred years, so that the clock's nanoseconds cannot overflow.
  constexpr std::int64_t kLatest = std::int64_t{100} * 365 * 24 * 3600 * 1000;
  return std::chrono::steady_clock::time_point(
      std::chrono::milliseconds(std::clamp<std::int64_t>(milliseconds, 0, kLatest)));
}

std::int64_t milli_from(std::int64_t milli) {
  return std::clamp<std::int64_t>(milli, 0, std::numeric_limits<int>::max());
}

std::optional<std::int64_t> quota_from(std::int64_t milli) {
  return milli > 0 ? std::optional(milli_from(milli)) : std::nullopt;
}

Result<std::optional<std::string>> stored_cgroup(const std::string& path) {
  if (path.empty()) return std::optional<std::string>();
  if (!is_cgroup_path(path)) return system_failure(in_quotes(path) + " is no cgroup path");
  return std::optional(path);
}

}  // namespace

Result<std::string> Placer::hand_over() const {
  // A restart is how an operator makes us try again, and the ledger lacks what was created meanwhile.
  if (!disabled_reason_.empty()) return system_failure("another placer was seen");
  handover::Placer stored;
  stored.set_pods_cgroup(pods_cgroup_.path);
  stored.set_only_listens(only_listens_);
  stored.set_isolated_resource(isolated_resource_.value_or(""));
  stored.set_runtime_is_crio(runtime_is_crio_);
  if (remembered_) return stored.SerializeAsString();

  stored.set_placement(format_placement(state()));
  for (const auto& [uid, entry] : pods_) {
    handover::Pod& pod = *stored.add_pods();
    pod.set_uid(uid);
    pod.set_namespace_name(entry.facts.namespace_name);
    pod.set_name(entry.facts.name);
    pod.set_sandbox_id(entry.sandbox_id);
    pod.set_guaranteed(entry.facts.guaranteed);
    pod.set_infrastructure(entry.facts.infrastructure);
    pod.set_request_milli(entry.facts.request_milli);
    pod.set_quota_milli(entry.quota.value_or(0));
    pod.set_cgroup(entry.cgroup.value_or(""));
    pod.set_pause(entry.pause.value_or(""));
    pod.set_has_runtime_class(entry.has_runtime_class);
    pod.set_management(entry.marks.management);
    store_labels(entry.marks.labels, *pod.mutable_labels());
    store_labels(entry.marks.tuning, *pod.mutable_tuning());
  }
  for (const auto& [id, entry] : containers_) {
    handover::Container& container = *stored.add_containers();
    container.set_id(id);
    container.set_uid(entry.uid);
    container.set_sandbox_id(entry.sandbox_id);
    container.set_cgroup(entry.cgroup.value_or(""));
    container.set_started(entry.started);
    container.set_last_sent_cpus(entry.last_sent_cpus.str());
    container.set_logged_cpus(entry.logged_cpus.str());
    container.set_quota_milli(entry.quota.value_or(0));
    container.set_quota_is_set(entry.quota_is_set);
    container.set_locality_is_known(ledger_.pods().at(entry.uid).running.at(id).facts.locality.is_known);
    container.set_known_since_ms(milliseconds_of(entry.known_since));
  }
  for (const auto& [key, entry] : refusals_) {
    if (!entry.forgotten_at) continue;
    handover::RefusedResize& resize = *stored.add_refused_resizes();
    resize.set_uid(key.first);
    resize.set_container(key.second);
    resize.set_forgotten_at_ms(milliseconds_of(*entry.forgotten_at));
  }
  return stored.SerializeAsString();
}

Result<void> Placer::take_over(const std::string& memory) {
  handover::Placer stored;
  if (!stored.ParseFromString(memory)) return system_failure("its state cannot be read");
  // What the predecessor noted of each container depends on these.
  if (stored.pods_cgroup() != pods_cgroup_.path || stored.only_listens() != only_listens_ ||
      stored.isolated_resource() != isolated_resource_.value_or(""))
    return system_failure("it placed containers by other settings");
  if (!stored.placement().empty()) TRY(restore(stored));
  runtime_is_crio_ = stored.runtime_is_crio();
  return {};
}

Result<void> Placer::restore(const handover::Placer& stored) {
  Placement placement = TRY(parse_placement(stored.placement()));
  std::map<std::string, PodEntry> pods;
  for (const handover::Pod& pod : stored.pods()) {
    PodEntry& entry = pods[pod.uid()];
    entry.sandbox_id = pod.sandbox_id();
    entry.facts = {.uid = pod.uid(),
                   .namespace_name = pod.namespace_name(),
                   .name = pod.name(),
                   .guaranteed = pod.guaranteed(),
                   .infrastructure = pod.infrastructure(),
                   .request_milli = milli_from(pod.request_milli())};
    entry.marks = {
        .labels = labels_from(pod.labels()), .management = pod.management(), .tuning = labels_from(pod.tuning())};
    entry.cgroup = TRY(stored_cgroup(pod.cgroup()));
    entry.pause = TRY(stored_cgroup(pod.pause()));
    entry.quota = quota_from(pod.quota_milli());
    entry.has_runtime_class = pod.has_runtime_class();
  }

  // The handlers rely on it that the ledger and the entries have the same containers.
  const Failure mismatch = system_failure("its ledger does not match its containers");
  std::unordered_map<std::string, ContainerEntry> containers;
  for (const handover::Container& container : stored.containers()) {
    const auto placed = placement.pods.find(container.uid());
    if (placed == placement.pods.end() || !placed->second.running.contains(container.id())) return mismatch;
    placed->second.running.at(container.id()).facts.locality.is_known = container.locality_is_known();
    ContainerEntry& entry = containers[container.id()];
    entry.uid = container.uid();
    entry.sandbox_id = container.sandbox_id();
    entry.cgroup = TRY(stored_cgroup(container.cgroup()));
    entry.started = container.started();
    entry.was_placed_late = placement.placed_late.contains(container.id());
    if (const auto cgroup = placement.containers.find(container.id()); cgroup != placement.containers.end())
      entry.created_with = cgroup->second.created_with;
    entry.last_sent_cpus = TRY(CpuSet::parse(container.last_sent_cpus()));
    entry.logged_cpus = TRY(CpuSet::parse(container.logged_cpus()));
    entry.quota = quota_from(container.quota_milli());
    entry.quota_is_set = container.quota_is_set();
    entry.known_since = time_from(container.known_since_ms());
  }
  std::size_t running = 0;
  for (const auto& [uid, pod] : placement.pods) {
    if (!pods.contains(uid)) return mismatch;
    running += pod.running.size();
  }
  if (running != containers.size()) return mismatch;

  // Nothing fails from here on.
  remembered_.reset();
  pods_ = std::move(pods);
  containers_ = std::move(containers);
  unplaced_ = placement.unplaced;
  last_unplaced_at_ = placement.last_unplaced_at;
  refused_ = placement.refused;
  for (const RefusedContainer& refused : placement.refusals)
    refusals_[{refused.uid, refused.container}] = {refused, std::nullopt};
  for (const handover::RefusedResize& resize : stored.refused_resizes()) {
    if (const auto found = refusals_.find({resize.uid(), resize.container()}); found != refusals_.end())
      found->second.forgotten_at = time_from(resize.forgotten_at_ms());
  }
  // A new ledger gives free CPUs to containers that lack some, before it has heard of any partition.
  const PlacementRules rules = ledger_.rules();
  PlacementRules without_stranded = rules;
  without_stranded.pools.shared -= placement.stranded;
  without_stranded.exclusive_isolated -= placement.stranded;
  ledger_ = Ledger(std::move(without_stranded), std::move(placement.pods));
  refresh_partitions();
  follow_settings(rules);
  ++generation_;
  needs_sweep_ = true;
  return {};
}

}  // namespace coreward
