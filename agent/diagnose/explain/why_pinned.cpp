#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/explain/answers.h"
#include "policy/placement/refusal.h"

namespace coreward {
namespace {

Conclusion not_pinned(const char* id, std::string why, std::string remedy) {
  return {"no", {id, std::move(why), std::move(remedy)}};
}

const CpuManagerState* static_state(const Facts& facts) {
  const bool is_static = facts.cpu_state && *facts.cpu_state && (*facts.cpu_state)->is_static();
  return is_static ? &**facts.cpu_state : nullptr;
}

const Ledger::Pod* placed_pod(const Asked& asked) {
  const std::optional<Placement>& placement = asked.facts.placement;
  return placement && placement->pods.contains(asked.pod.uid) ? &placement->pods.at(asked.pod.uid) : nullptr;
}

const Ledger::Container* placed_container(const Asked& asked) {
  const Ledger::Pod* const pod = placed_pod(asked);
  return pod != nullptr && pod->running.contains(asked.container.id) ? &pod->running.at(asked.container.id) : nullptr;
}

std::optional<Conclusion> refusal_of(const Asked& asked) {
  if (!asked.facts.placement) return std::nullopt;
  for (const RefusedContainer& refused : asked.facts.placement->refusals) {
    if (refused.uid != asked.pod.uid || refused.container != asked.container.name) continue;
    return not_pinned(refused.reason == "InsufficientCPUs" ? "pool-used-up" : "refused",
                      fmt::format("placement refuses it with {}: {}", refused.reason, refused.message),
                      "do as that says; the kubelet keeps trying");
  }
  return std::nullopt;
}

// The static policy decides when the kubelet admits a pod, and a rejected pod leaves nothing on the node.
std::optional<Conclusion> rejection_by_static_policy(const Asked& asked) {
  const Facts& facts = asked.facts;
  const CpuManagerState* const state = static_state(facts);
  const auto request = asked.declared.cpu_milli.find(asked.container.name);
  if (state == nullptr || !asked.pod.uid.empty() || request == asked.declared.cpu_milli.end()) return std::nullopt;
  const int count = exclusive_count(asked.declared.is_guaranteed && !asked.declared.has_pod_level, request->second);
  const int free = (state->shared - facts.kubelet_reserves).size();
  if (count > free) {
    const Refusal refusal = too_few_cpus("", count, free).value();
    return not_pinned("pool-used-up", "the static policy rejects the pod: " + refusal.detail,
                      refusal.remedy + ", and create the pod again");
  }
  const Machine& machine = facts.node.machine;
  const int threads = std::max(1, machine.whole_cores({machine.online.lowest()}).size());
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet || !kubelet->cpu_options.value.full_pcpus_only || count % threads == 0) return std::nullopt;
  return not_pinned("refused", "the static policy rejects the pod with SMTAlignmentError, because of full-pcpus-only",
                    fmt::format("ask for a multiple of {} CPUs", threads));
}

// The CPUs that the kubelet's checkpoint has under the container's name, offline ones too.
CpuSet held_in_checkpoint(const Asked& asked) {
  const CpuManagerState* const state = static_state(asked.facts);
  if (state == nullptr || !state->pods.contains(asked.pod.uid)) return {};
  const CpuManagerState::Holdings& holdings = state->pods.at(asked.pod.uid);
  const auto held = holdings.find(asked.container.name);
  return held != holdings.end() ? held->second : CpuSet();
}

Conclusion outside_pods_cgroup(const std::string& cgroup, const char* remedy) {
  return not_pinned("outside-pods-cgroup", "the pod runs outside the pods cgroup, in " + cgroup, remedy);
}

Conclusion why_it_has_no_cgroup(const Asked& asked) {
  if (std::optional<Conclusion> refused = refusal_of(asked)) return *refused;
  for (const StrayContainer& stray : asked.facts.strays) {
    if (stray.pod.label() != asked.pod.label()) continue;
    return outside_pods_cgroup(
        stray.cgroup, "give the runtime the kubelet's cgroup driver as `coreward doctor` says, and recreate the pod");
  }
  const CpuSet held = held_in_checkpoint(asked);
  return rejection_by_static_policy(asked).value_or(not_pinned(
      "not-running",
      "it does not run" + (held.empty() ? "" : ", and the static policy keeps CPU " + held.str() + " for it"),
      "see why in `kubectl describe pod`, or in the kubelet's journal"));
}

// The CPUs that the ledger or the kubelet's checkpoint has for it.
CpuSet assigned_to(const Asked& asked) {
  if (const Ledger::Container* const placed = placed_container(asked)) return placed->own();
  const CpuManagerState* const state = static_state(asked.facts);
  if (state == nullptr) return {};
  const auto whole = state->pod_level.find(asked.pod.uid);
  if (whole != state->pod_level.end() && whole->second.includes(asked.container.cpus)) return asked.container.cpus;
  return held_in_checkpoint(asked) & asked.facts.exclusive;
}

std::optional<Conclusion> loss_of_offline_cpus(const Asked& asked) {
  const CpuSet held = held_in_checkpoint(asked);
  const CpuSet offline = held - asked.facts.node.machine.online;
  if (offline.empty()) return std::nullopt;
  return Conclusion{
      offline == held ? "no" : "partly",
      {"cpu-offline", fmt::format("it was given CPU {}, and CPU {} is offline", held.str(), offline.str()),
       "bring that back online"}};
}

std::optional<Conclusion> departure_from(const CpuSet& assigned, const Asked& asked) {
  const SeenContainer& container = asked.container;
  if (assigned.empty() || container.effective == assigned) return std::nullopt;
  if (container.effective.empty())
    return not_pinned("cpuset-missing",
                      fmt::format("it was given CPU {}, but its cgroup has no cpuset", assigned.str()),
                      "enable the cpuset controller in each cgroup above it, and recreate the pod");
  const std::string fact =
      fmt::format("it was given CPU {}, but runs on {}", assigned.str(), container.effective.str());
  if ((container.cpus & asked.facts.node.machine.online) == assigned)
    return not_pinned("cpuset-narrowed", fact + ", since a cgroup above it lacks those CPUs",
                      "widen that cpuset as `coreward doctor` says");
  return not_pinned(
      "cpuset-overwritten", fact + ", since its cpuset has been changed, or not written yet",
      fmt::format("restart {}, which writes it again", asked.facts.placement ? "coreward.service" : "the kubelet"));
}

Conclusion why_it_has_own_cpus(const Asked& asked, const CpuSet& assigned) {
  const std::string cpus = asked.cpus().str();
  const Facts& facts = asked.facts;
  if (const Ledger::Container* const placed = placed_container(asked)) {
    if (!facts.placement->placed_late.contains(asked.container.id))
      return {"yes",
              {"placement",
               fmt::format("placement gave it {}CPU {}", placed->isolated.empty() ? "" : "the isolated ", cpus)}};
    return {"yes",
            {"placed-late",
             fmt::format("it has CPU {} now, but first ran on others: it started while coreward was not placing", cpus),
             "restart it if it counts its CPUs or pins its threads at its start"}};
  }
  if (!assigned.empty() || (static_state(facts) != nullptr && asked.pod.own_cpus.includes(asked.cpus())))
    return {"yes", {"static-policy", "the kubelet's static policy gave it CPU " + cpus}};
  return {"yes", {"other-program", "a program other than the kubelet and coreward has put it on CPU " + cpus}};
}

PinningCase case_of(const Asked& asked) {
  const Facts& facts = asked.facts;
  const Settings& settings = facts.node.config.settings;
  const bool is_static = static_state(facts) != nullptr || (settings.kubelet && settings.kubelet->static_policy.value);
  PinningCase result{.pinner = is_static                    ? Pinner::kStaticPolicy
                               : settings.own.pods.places() ? Pinner::kPlacement
                                                            : Pinner::kNobody,
                     .qos = qos_of(asked.pod),
                     .spoiler = asked.declared.spoiler,
                     .has_pod_level = asked.declared.has_pod_level,
                     .is_infrastructure = is_infrastructure(settings.own.pods, asked.pod.namespace_name, {})};
  if (const auto own = asked.declared.cpu_milli.find(asked.container.name); own != asked.declared.cpu_milli.end())
    result.cpu_milli = own->second;
  const Ledger::Pod* const pod = placed_pod(asked);
  if (pod != nullptr) result.is_infrastructure = pod->facts.infrastructure;
  if (const Ledger::Container* const placed = placed_container(asked)) {
    result.cpu_milli = placed->facts.request_milli;
    // The ledger has no request for a container that came with its pod's, and has to share.
    if (asked.pod.guaranteed && result.cpu_milli == 0) result.has_pod_level = true;
  } else if (result.pinner == Pinner::kPlacement && result.has_pod_level && result.cpu_milli == 0) {
    // Placement has not seen it, and may well give it the pod's CPUs.
    result.cpu_milli.reset();
  }
  if (!result.cpu_milli && asked.pod.guaranteed) result.cpu_milli = asked.container.quota.milli;
  return result;
}

Conclusion why_placement_has_missed_it(const Asked& asked) {
  const Facts& facts = asked.facts;
  if (facts.placement && facts.placement->has_other_placer)
    return not_pinned("placement-inactive", facts.placement->inactive, "do as that says");
  if (!facts.placement) {
    const auto warning = std::ranges::find(facts.warnings, "placement-inactive", &Diagnostic::id);
    if (warning != facts.warnings.end()) return not_pinned("placement-inactive", warning->message, "remove that cause");
    return unknown_for("placement is on, but the configuration gives no plan");
  }
  const std::string& inactive = facts.placement->inactive;
  return not_pinned("started-while-away",
                    "it started while coreward was away, or before placement was on" +
                        (inactive.empty() ? "" : ", and still nothing is placed: " + inactive),
                    "run `systemctl restart coreward`, which then places it");
}

Conclusion why_static_policy_has_missed_it(const Asked& asked, const PinningCase& known) {
  if (static_state(asked.facts) == nullptr)
    return not_pinned("static-policy-not-in-force",
                      "the kubelet's files ask for the static policy, but its cpu_manager_state still has another",
                      "restart the kubelet as `coreward doctor` says");
  if (const CpuSet held = held_in_checkpoint(asked); !held.empty())
    return not_pinned("cpuset-overwritten",
                      fmt::format("it was given CPU {}, but its own cpuset does not say so", held.str()),
                      "restart the kubelet, which writes it again");
  if (asked.container.name.empty() && !asked.pod.own_cpus.empty())
    return unknown_for(
        fmt::format("it runs on CPU {}, and no log tells whether it is the container that was given CPU {}",
                    asked.container.effective.str(), asked.pod.own_cpus.str()));
  if (!known.cpu_milli)
    return {"no",
            {"unknown", "the pod is Guaranteed and the static policy has no CPUs for it, but its request is unknown",
             "see that it requests a whole number of CPUs, and recreate the pod"}};
  return not_pinned("started-before-policy",
                    fmt::format("it qualifies, but cpu_manager_state has no CPUs for it: it was admitted before the "
                                "static policy was on or that file was reset{}",
                                asked.declared.containers.empty() ? ", unless the pod has pod-level resources" : ""),
                    "recreate the pod");
}

}  // namespace

Conclusion is_it_pinned(const Asked& asked) {
  const Facts& facts = asked.facts;
  const SeenContainer& container = asked.container;
  if (container.cgroup.empty()) return why_it_has_no_cgroup(asked);
  if (!is_within(container.cgroup, facts.pods_cgroup.path))
    return outside_pods_cgroup(asked.pod.cgroup, "recreate the pod, which is left from the other cgroup driver");
  if (!asked.pod.is_legible) return unknown_for(asked.pod.is_legible.error().message);
  const CpuSet assigned = assigned_to(asked);
  if (std::optional<Conclusion> departure = departure_from(assigned, asked)) return *departure;
  if (std::optional<Conclusion> loss = loss_of_offline_cpus(asked)) return *loss;
  if (const Ledger::Container* const placed = placed_container(asked)) {
    if (const std::optional<Diagnostic> shortfall = shortfall_of(*placed_pod(asked), *placed)) {
      const bool is_short = shortfall->id == "exclusive-short";
      return {placed->own().empty() ? "no" : "partly",
              {is_short ? "pool-used-up" : shortfall->id, shortfall->message,
               is_short ? "end a pod that has exclusive CPUs, or bring offline CPUs back" : ""}};
    }
  }
  // Without an owner's entry, a Guaranteed container may merely have been left on CPUs that are another's now.
  const bool is_owner =
      container.has_own_cpus && ((asked.pod.own_cpus | assigned | facts.pools.isolated).includes(container.cpus) ||
                                 (static_state(facts) == nullptr && !facts.placement));
  if (is_owner || (container.holds_workload && !asked.pod.own_cpus.empty()))
    return why_it_has_own_cpus(asked, assigned);
  if (std::optional<Conclusion> refused = refusal_of(asked)) return *refused;
  if (is_among(asked.declared.ephemeral, container.name))
    return {
        "no",
        {"ephemeral-container", "it is an ephemeral container, as from `kubectl debug`, and those request no CPUs"}};

  PinningCase known = case_of(asked);
  const Result<void>& is_known = facts.kubelet_is_known ? facts.owners_are_known : facts.kubelet_is_known;
  // Under an unknown policy, only what keeps a container from CPUs under every policy is certain.
  if (!is_known)
    known = {.pinner = Pinner::kStaticPolicy, .qos = known.qos, .spoiler = known.spoiler, .cpu_milli = known.cpu_milli};
  if (std::optional<Reason> reason = why_not_pinned(known)) return {"no", *std::move(reason)};
  if (!is_known) return unknown_for(is_known.error().message);
  return known.pinner == Pinner::kPlacement ? why_placement_has_missed_it(asked)
                                            : why_static_policy_has_missed_it(asked, known);
}

}  // namespace coreward
