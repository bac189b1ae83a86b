// What pods get on request: a cpuset partition, a bound on wake-up latency, and a governor.
#include "policy/quiet/tuning.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "policy/quiet/tunable_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::string_view kLoadBalancing = "cpu-load-balancing.crio.io";
constexpr std::string_view kCStates = "cpu-c-states.crio.io";
constexpr std::string_view kInterrupts = "irq-load-balancing.crio.io";
constexpr std::string_view kGovernor = "cpu-freq-governor.crio.io";
// No valid value is longer, and a pod's author must not fill our state.
constexpr std::size_t kLongestValue = 64;

// "true" is an old spelling.
bool disables_load_balancing(std::string_view value) { return value == "disable" || value == "true"; }

// To the kernel "n/a" means no latency at all, and 0 no bound.
std::optional<std::string> resume_latency_for(std::string_view c_states) {
  constexpr std::string_view kBound = "max_latency:";
  if (c_states == "disable") return "n/a";
  if (c_states == "enable") return "0";
  const int microseconds =
      c_states.starts_with(kBound) ? parse_integer<int>(c_states.substr(kBound.size())).value_or(0) : 0;
  // The kernel keeps the largest int for itself.
  const bool is_valid = microseconds > 0 && microseconds < std::numeric_limits<int>::max();
  return is_valid ? std::optional(std::to_string(microseconds)) : std::nullopt;
}

class TuningPlanner {
 public:
  explicit TuningPlanner(TunablePlanner& planner) : planner_(planner) {}

  void add(const TunedContainer& container, const CpuSet& cpus) {
    label_ = printable(fmt::format("{}/{}/{}", container.namespace_name, container.pod, container.name));
    if (container.left_to_crio != TuningRequest())
      planner_.warn("quiet-left-to-neighbour", "coreward leaves to CRI-O's hooks what they tune for " + label_);
    const TuningRequest& request = container.request;
    if (!request.load_balancing.empty()) add_partition(container.cgroup, cpus, request.load_balancing);
    if (!request.c_states.empty()) add_latency(cpus, request.c_states);
    if (!request.governor.empty()) add_governor(cpus, request.governor);
  }

  // A partition whose parent is none needs its CPUs in cpuset.cpus.exclusive at every level above it.
  void add_exclusive_cpus() {
    for (const auto& [cgroup, cpus] : exclusive_) {
      const TunableId id{.tunable = Tunable::kExclusiveCpus, .subject = cgroup};
      if (!planner_.set(id, "", "for the partitions at and below it")) continue;
      WantedTunable& want = planner_.plan.tunables.back();
      const CpuSet others = exclusive_cpus_of_others(planner_.recorded(id), want.actual);
      want.earlier = others.str();
      want.value = (others | cpus).str();
    }
  }

 private:
  void refuse(std::string_view annotation, const std::string& why) {
    planner_.warn("tuning-refused", fmt::format("{} runs without its {}: {}", label_, annotation, why));
  }

  void add_partition(const std::string& cgroup, const CpuSet& cpus, const std::string& value) {
    if (!disables_load_balancing(value)) {
      if (value != "enable" && value != "false") refuse(kLoadBalancing, in_quotes(value) + R"( is not "disable")");
      return;
    }
    if (cgroup.empty() || !planner_.is_ours(QuietItem::kPartition, {Tunable::kPartition, Tunable::kExclusiveCpus}))
      return;
    const TunableId exclusive{.tunable = Tunable::kExclusiveCpus, .subject = cgroup};
    const bool is_offered = planner_.node.version == CgroupVersion::kV2 && planner_.read(exclusive);
    if (planner_.is_settled(exclusive)) return planner_.leave_alone({Tunable::kPartition, Tunable::kExclusiveCpus});
    if (!is_offered) return refuse(kLoadBalancing, "a cpuset partition for a container needs cgroup v2 and Linux 6.7");
    planner_.set({.tunable = Tunable::kPartition, .subject = cgroup}, "isolated", label_);
    for (const std::string& level : levels_of(cgroup)) exclusive_[level] |= cpus;
  }

  void add_latency(const CpuSet& cpus, const std::string& value) {
    const std::optional<std::string> latency = resume_latency_for(value);
    if (!latency) return refuse(kCStates, in_quotes(value) + R"( is not "disable", "enable" or like "max_latency:10")");
    if (!planner_.is_ours(QuietItem::kLatency, {Tunable::kResumeLatency})) return;
    for (const int cpu : cpus) {
      const TunableId id{.tunable = Tunable::kResumeLatency, .subject = std::to_string(cpu)};
      if (!planner_.set(id, *latency, label_) && !planner_.is_settled(id))
        return refuse(kCStates, fmt::format("CPU {} has no pm_qos_resume_latency_us", cpu));
    }
  }

  void add_governor(const CpuSet& cpus, const std::string& governor) {
    if (!planner_.is_ours(QuietItem::kGovernor, {Tunable::kGovernor})) return;
    for (const int cpu : cpus) {
      const Result<std::string> governors = planner_.node.cpufreq(cpu, "scaling_available_governors");
      const Result<std::string> related = planner_.node.cpufreq(cpu, "related_cpus");
      if (!governors || !related)
        return planner_.leave_alone({Tunable::kGovernor}, (governors ? related : governors).error());
      const std::string& offered = *governors;
      if (!is_among(words(offered), governor)) {
        return refuse(kGovernor, offered.empty()
                                     ? fmt::format("CPU {} has no frequency scaling", cpu)
                                     : fmt::format("{} is none of: {}", in_quotes(governor), printable(offered)));
      }
      for (const std::string_view other : words(*related)) {
        const CpuSet sharer = CpuSet::parse(other).value_or(CpuSet()) & planner_.machine.online;
        if (!cpus.includes(sharer))
          return refuse(kGovernor, fmt::format("CPU {} shares its governor with CPU {}, which is not the container's",
                                               cpu, sharer.str()));
      }
    }
    for (const int cpu : cpus)
      planner_.set({.tunable = Tunable::kGovernor, .subject = std::to_string(cpu)}, governor, label_);
  }

  TunablePlanner& planner_;
  std::string label_;
  std::map<std::string, CpuSet> exclusive_;  // by cgroup
};

}  // namespace

bool TuningRequest::is_annotation(std::string_view key) {
  return is_among(std::array{kLoadBalancing, kCStates, kGovernor, kInterrupts}, key.substr(0, key.find('/')));
}

TuningRequest TuningRequest::of(const Labels& annotations, std::string_view container) {
  const auto value_of = [&](std::string_view key) {
    auto found = annotations.find(fmt::format("{}/{}", key, container));
    if (found == annotations.end()) found = annotations.find(key);
    return found == annotations.end() ? "" : std::string(trim(found->second).substr(0, kLongestValue));
  };
  return {.load_balancing = value_of(kLoadBalancing), .c_states = value_of(kCStates), .governor = value_of(kGovernor)};
}

TuningRequest TuningRequest::of_crio_hooks(const Labels& annotations) {
  const auto value_of = [&](std::string_view key) {
    const auto found = annotations.find(key);
    return found == annotations.end() ? "" : found->second.substr(0, kLongestValue);
  };
  const std::string load_balancing = value_of(kLoadBalancing);
  return {.load_balancing = disables_load_balancing(load_balancing) ? load_balancing : "",
          .c_states = value_of(kCStates),
          .governor = value_of(kGovernor)};
}

bool crio_misses_interrupts(const Labels& annotations, std::string_view container, bool hooks_run) {
  return annotations.contains(kInterrupts) ? !hooks_run
                                           : annotations.contains(fmt::format("{}/{}", kInterrupts, container));
}

TuningRequest TuningRequest::without(const TuningRequest& other) const {
  return {.load_balancing = other.load_balancing.empty() ? load_balancing : "",
          .c_states = other.c_states.empty() ? c_states : "",
          .governor = other.governor.empty() ? governor : ""};
}

CpuSet exclusive_cpus_of_others(const RecordedTunable* known, const std::string& actual) {
  const auto cpus_in = [](const std::string& list) { return CpuSet::parse(list).value_or(CpuSet()); };
  CpuSet others = cpus_in(actual);
  if (known == nullptr) return others;
  for (const std::string& written : known->written) others -= cpus_in(written) - cpus_in(known->earlier);
  return others;
}

void plan_tuning(TunablePlanner& planner) {
  const QuietEvidence& node = planner.node;
  if (!planner.settings.allows_tuning() || !node.owners) return;
  if (!node.tuning) {
    return planner.leave_alone(
        {Tunable::kExclusiveCpus, Tunable::kPartition, Tunable::kResumeLatency, Tunable::kGovernor},
        node.tuning.error());
  }
  TuningPlanner rules(planner);
  CpuSet claimed;
  for (const TunedContainer& container : node.tuning->containers) {
    const auto owned = node.owners->containers.find({container.uid, container.name});
    if (owned == node.owners->containers.end() ||
        !is_in_namespaces(planner.settings.tuning_namespaces, container.namespace_name) ||
        (!container.cgroup.empty() && !node.is_populated(container.cgroup)))
      continue;
    // The static policy lists an init container's CPUs for the next container too.
    const CpuSet cpus = owned->second & planner.plan.cpus;
    if (cpus.empty() || cpus.intersects(claimed)) continue;
    claimed |= cpus;
    rules.add(container, cpus);
  }
  rules.add_exclusive_cpus();
}

}  // namespace coreward
