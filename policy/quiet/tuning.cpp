// What pods get on request: a bound on wake-up latency, and a governor. partitions.cpp makes their isolated partitions.
#include "policy/quiet/tuning.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "policy/quiet/quiet_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::string_view kLoadBalancing = kTuningAnnotations[0];
constexpr std::string_view kCStates = kTuningAnnotations[1];
constexpr std::string_view kGovernor = kTuningAnnotations[2];
constexpr std::string_view kInterrupts = kTuningAnnotations[3];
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
  explicit TuningPlanner(QuietPlanner& planner) : planner_(planner) {}

  void add(const TunedContainer& container, const CpuSet& cpus) {
    label_ = container_label(container.namespace_name, container.pod, container.name);
    if (container.left_to_crio != TuningRequest())
      planner_.warn("quiet-left-to-neighbour", "coreward leaves to CRI-O's hooks what they tune for " + label_);
    const TuningRequest& request = container.request;
    if (!request.load_balancing.empty()) check_partition(container.cgroup, request.load_balancing);
    if (!request.c_states.empty()) add_latency(cpus, request.c_states);
    if (!request.governor.empty()) add_governor(cpus, request.governor);
  }

 private:
  void refuse(std::string_view annotation, const std::string& why) {
    planner_.warn("tuning-refused", fmt::format("{} runs without its {}: {}", label_, annotation, why));
  }

  void check_partition(const std::string& cgroup, const std::string& value) {
    const Resource exclusive{Kind::kExclusiveCpus, cgroup};
    if (!disables_load_balancing(value)) {
      if (const auto fault = fault_in_tuning_value(kLoadBalancing, value)) refuse(kLoadBalancing, *fault);
    } else if (!cgroup.empty() && !planner_.value_of(exclusive) && !planner_.is_unreadable(exclusive)) {
      refuse(kLoadBalancing, "a cpuset partition for a container needs cgroup v2 and Linux 6.11");
    }
  }

  void add_latency(const CpuSet& cpus, const std::string& value) {
    const std::optional<std::string> latency = resume_latency_for(value);
    if (!latency) return refuse(kCStates, fault_in_tuning_value(kCStates, value).value_or(""));
    if (!planner_.is_ours(QuietItem::kLatency, {Kind::kResumeLatency})) return;
    for (const int cpu : cpus) {
      const Resource id = Resource::numbered(Kind::kResumeLatency, cpu);
      if (planner_.set(id, *latency, label_) == nullptr && !planner_.is_unreadable(id))
        return refuse(kCStates, fmt::format("CPU {} has no pm_qos_resume_latency_us", cpu));
    }
  }

  void add_governor(const CpuSet& cpus, const std::string& governor) {
    if (!planner_.is_ours(QuietItem::kGovernor, {Kind::kGovernor})) return;
    for (const int cpu : cpus) {
      const Result<Cpufreq>& cpufreq = planner_.node.cpufreq.at(cpu);
      if (!cpufreq) return planner_.leave_alone({Kind::kGovernor}, cpufreq.error());
      const std::string& offered = cpufreq->governors;
      if (!is_among(words(offered), governor)) {
        return refuse(kGovernor, offered.empty()
                                     ? fmt::format("CPU {} has no frequency scaling", cpu)
                                     : fmt::format("{} is none of: {}", in_quotes(governor), printable(offered)));
      }
      for (const std::string_view other : words(cpufreq->related_cpus)) {
        const CpuSet sharer = CpuSet::parse(other).value_or(CpuSet()) & planner_.machine.online;
        if (!cpus.includes(sharer))
          return refuse(kGovernor, fmt::format("CPU {} shares its governor with CPU {}, which is not the container's",
                                               cpu, sharer.str()));
      }
    }
    for (const int cpu : cpus) planner_.set(Resource::numbered(Kind::kGovernor, cpu), governor, label_);
  }

  QuietPlanner& planner_;
  std::string label_;
};

}  // namespace

bool keep_if_for_tuning(std::string_view key, std::string_view value, Labels& kept) {
  constexpr std::size_t kMostKept = 32;
  constexpr std::size_t kLongestKey = 128;
  constexpr std::array kMarks{"crio", "load-balanc", "c-state", "governor"};
  if (kept.size() >= kMostKept || key.size() > kLongestKey) return false;
  const std::string lower = lower_case(key);
  if (std::ranges::none_of(kMarks, [&](const char* mark) { return has_part(lower, mark); }) ||
      !(has_part(lower, "cpu") || has_part(lower, "irq") || has_part(lower, "crio")))
    return false;
  kept.emplace(key, TuningRequest::is_annotation(key) ? value.substr(0, kLongestValue) : "");
  return true;
}

std::optional<std::string> fault_in_tuning_value(std::string_view key, std::string_view value) {
  key = key.substr(0, key.find('/'));
  value = trim(value);
  if (value.empty()) return std::nullopt;
  if (key == kCStates && !resume_latency_for(value))
    return in_quotes(value) + R"( is not "disable", "enable" or like "max_latency:10")";
  const bool is_valid = disables_load_balancing(value) || value == "enable" || value == "false" ||
                        (key == kInterrupts && value == "housekeeping");
  if ((key == kLoadBalancing || key == kInterrupts) && !is_valid) return in_quotes(value) + R"( is not "disable")";
  return std::nullopt;
}

bool TuningRequest::is_annotation(std::string_view key) {
  return is_among(kTuningAnnotations, key.substr(0, key.find('/')));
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

bool TuningRequest::asks_for_isolation() const { return disables_load_balancing(load_balancing); }

TuningRequest TuningRequest::without(const TuningRequest& other) const {
  return {.load_balancing = other.load_balancing.empty() ? load_balancing : "",
          .c_states = other.c_states.empty() ? c_states : "",
          .governor = other.governor.empty() ? governor : ""};
}

void plan_tuning(QuietPlanner& planner) {
  const QuietInputs& node = planner.node;
  if (!planner.settings.allows_tuning() || !planner.owners) return;
  if (!node.tuning) return planner.leave_alone({Kind::kResumeLatency, Kind::kGovernor}, node.tuning.error());
  TuningPlanner rules(planner);
  CpuSet claimed;
  for (const TunedContainer& container : node.tuning->containers) {
    const auto owned = planner.owners->containers.find({container.uid, container.name});
    const auto threads = node.threads.find(container.cgroup);
    if (owned == planner.owners->containers.end() || !planner.may_tune(container.namespace_name) ||
        (threads != node.threads.end() && threads->second == 0))
      continue;
    // The static policy lists an init container's CPUs for the next container too.
    const CpuSet cpus = owned->second & planner.found.cpus;
    if (cpus.empty() || cpus.intersects(claimed)) continue;
    claimed |= cpus;
    rules.add(container, cpus);
  }
}

}  // namespace coreward
