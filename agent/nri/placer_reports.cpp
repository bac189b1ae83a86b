// What the placer tells the rest of the service: its state, and lines for the journal.
#include <algorithm>
#include <ctime>
#include <utility>

#include <fmt/core.h>

#include "agent/nri/placer.h"

namespace coreward {

void Placer::log_container(const PodFacts& pod, const std::string& container, Diagnostic entry) {
  entry.message = fmt::format("{}/{}/{} {}", pod.namespace_name, pod.name, container, entry.message);
  entry.fields.insert(entry.fields.end(),
                      {{"NAMESPACE", pod.namespace_name}, {"POD", pod.name}, {"CONTAINER", container}});
  log(std::move(entry));
}

tl::unexpected<Refusal> Placer::refuse(const PodFacts& pod, const std::string& container, bool is_resize,
                                       const Refusal& refusal) {
  // Twice the kubelet's longest back-off.
  constexpr std::chrono::minutes kResizeIsRetriedWithin{10};
  const std::string message = (is_resize ? "its resize: " : "") + refusal.message();
  ++refused_;
  refusals_[{pod.uid, container}] = {
      {pod.uid, pod.namespace_name, pod.name, container, refusal.reason, message},
      is_resize ? std::optional(std::chrono::steady_clock::now() + kResizeIsRetriedWithin) : std::nullopt};
  log_container(pod, container, {"container-refused", fmt::format("is refused: {}: {}", refusal.reason, message)});
  return tl::unexpected(refusal);
}

void Placer::count_late_placement(const PodFacts& pod, const std::string& container, bool is_first_start) {
  // No reply can move its pause container, or lift its pod's quota.
  needs_audit_ = true;
  if (is_first_start)
    return log_container(pod, container,
                         {.message = "is older than placement, and is placed now", .severity = Severity::kInfo});
  ++unplaced_;
  last_unplaced_at_ = std::time(nullptr);
  log_container(pod, container, {"unplaced-start", "started while coreward was away, and is placed only now"});
}

void Placer::log_moves() {
  if (is_disabled()) return;
  for (const auto& [uid, pod] : ledger_.pods()) {
    for (const auto& [id, container] : pod.running) {
      CpuSet& logged = containers_.at(id).logged_cpus;
      if (logged == container.own()) continue;
      const bool loses_cpus = !container.own().includes(logged);
      const std::string from = std::exchange(logged, container.own()).str();
      const std::string to = ledger_.cpus_of(pod, container).str();
      log_container(pod.facts, container.facts.name,
                    {.message = from.empty() ? "gets CPUs " + to : fmt::format("moves from CPUs {} to {}", from, to),
                     .severity = loses_cpus ? Severity::kWarning : Severity::kInfo,
                     .fields = {{"FROM", from}, {"TO", to}}});
    }
  }
}

Placement Placer::state() const {
  if (remembered_) return *remembered_;
  Placement state;
  state.inactive = disabled_reason_;
  state.has_other_placer = is_disabled();
  state.reserved = ledger_.rules().pools.reserved;
  state.shared_pool = ledger_.rules().pools.shared;
  state.isolated_pool = ledger_.rules().exclusive_isolated;
  state.withheld = ledger_.rules().withheld;
  state.stranded = ledger_.stranded();
  state.pods = ledger_.pods();
  for (const auto& [key, entry] : refusals_) state.refusals.push_back(entry.container);
  state.unplaced = unplaced_;
  state.last_unplaced_at = last_unplaced_at_;
  state.refused = refused_;
  // Beside another placer we want nothing of any cgroup.
  if (is_disabled()) return state;
  for (const auto& [uid, pod] : pods_) {
    if (pod.pause) state.sandboxes[uid] = {*pod.pause, pod.quota};
    const auto placed = ledger_.pods().find(uid);
    const auto could_own_cpus = [&pod = pod](const auto& entry) {
      const ContainerFacts& facts = entry.second.facts;
      return exclusive_count(pod.facts.guaranteed, facts.request_milli) > 0 || !facts.granted.empty();
    };
    if (placed != ledger_.pods().end() && std::ranges::any_of(placed->second.running, could_own_cpus))
      state.marks[uid] = {.labels = pod.marks.labels, .management = pod.marks.management};
  }
  for (const auto& [id, container] : containers_) {
    const CpuSet created_with = container.started ? CpuSet() : container.created_with;
    if (container.cgroup) state.containers[id] = {*container.cgroup, container.quota, container.started, created_with};
    if (container.was_placed_late) state.placed_late.insert(id);
  }
  return state;
}

TuningRequest Placer::request_of(const PodEntry& pod, const std::string& container) const {
  const bool may_ask = quiet_.allows_tuning() && is_in_namespaces(quiet_.tuning_namespaces, pod.facts.namespace_name);
  return may_ask ? TuningRequest::of(pod.marks.tuning, container) : TuningRequest();
}

Tuning Placer::tuning() const {
  Tuning tuning;
  for (const auto& [uid, pod] : pods_) {
    if (pod.marks.tuning.empty() || !ledger_.pods().contains(uid)) continue;
    for (const auto& [id, container] : ledger_.pods().at(uid).running) {
      const ContainerEntry& entry = containers_.at(id);
      // Without a runtime class CRI-O passes the annotations on, and finds no hooks to run.
      const bool hooks_run = runtime_is_crio_ && pod.has_runtime_class && pod.facts.guaranteed &&
                             container.facts.request_milli % 1000 == 0;
      if (runtime_is_crio_ && crio_misses_interrupts(pod.marks.tuning, container.facts.name, hooks_run))
        tuning.crio_misses_interrupts = true;
      const TuningRequest request = request_of(pod, container.facts.name);
      const TuningRequest left_to_crio = hooks_run ? TuningRequest::of_crio_hooks(pod.marks.tuning) : TuningRequest();
      if (request == TuningRequest() && left_to_crio.load_balancing.empty()) continue;
      tuning.containers.push_back({.uid = uid,
                                   .namespace_name = pod.facts.namespace_name,
                                   .pod = pod.facts.name,
                                   .name = container.facts.name,
                                   .cgroup = entry.started ? entry.cgroup.value_or("") : "",
                                   .request = request.without(left_to_crio),
                                   .left_to_crio = left_to_crio});
    }
  }
  return tuning;
}

AnnotationsByPod Placer::annotations() const {
  AnnotationsByPod annotations;
  for (const auto& [uid, pod] : pods_) {
    for (const auto& [key, value] : pod.marks.tuning) keep_if_for_tuning(key, value, annotations[uid]);
  }
  return annotations;
}

PlacerReport Placer::take_report() {
  log_moves();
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
          .annotations = annotations(),
          .quiet_starts = quiet_starts_};
}

}  // namespace coreward
