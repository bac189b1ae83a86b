#pragma once

#include <functional>
#include <set>

#include "policy/quiet/quiet_plan.h"

namespace coreward {

// How one mask is kept off some CPUs.
struct MaskRule {
  const CpuSet& avoided;
  // The masks to try, best first, in place of an earlier one that has an avoided CPU.
  std::function<std::vector<CpuSet>(const CpuSet& earlier)> choices;
  // What a mask that is new to us would be without us. It differs where it was inherited from one of ours.
  std::function<CpuSet(const CpuSet& now)> without_us = [](const CpuSet& now) { return now; };
  // False while the kernel itself rewrites such masks, so that a change is nobody's choice.
  bool changes_are_deliberate = true;
};

// What the rules for quiet CPUs share.
struct QuietPlanner {
  Plan& plan;
  const Machine& machine;
  const QuietSettings& settings;
  const Result<CpuOwners>& owners;
  const QuietInputs& node;
  const UndoLog& log;
  QuietCpus& found = plan.quiet.emplace();
  CpuSet quiet{};    // online or not
  CpuSet avoided{};  // by the kernel's work: the quiet CPUs, or all but the reserved ones

  // Whether the rules for an item apply. If a neighbour manages it, its kinds are left alone, with a warning.
  bool is_ours(QuietItem item, std::initializer_list<Kind> kinds);
  bool may_tune(const std::string& namespace_name) const {
    return settings.allows_tuning() && is_in_namespaces(settings.tuning_namespaces, namespace_name);
  }
  void leave_alone(std::initializer_list<Kind> kinds, const Error& cause);
  // Nothing if it is absent, or could not be read.
  std::optional<Value> value_of(const Resource& resource) const;
  bool is_unreadable(const Resource& resource) const;

  Desired& want(Desired desired) { return plan.desired.emplace_back(std::move(desired)); }
  // Null where the node has no such resource, or it could not be read.
  Desired* set(const Resource& resource, Value value, const std::string& reason);
  Desired& keep_off(Resource resource, const CpuSet& now, const MaskRule& rule, std::string reason);
  // The choices for a mask with no NUMA node to consider.
  std::vector<CpuSet> narrowed(const CpuSet& earlier) const;

  void warn(const char* id, std::string message);
  void note_unmoved(const std::string& reason, std::string name);
};

// These add one kind of rule each.
void plan_interrupts(QuietPlanner& planner);
void plan_irqbalance(QuietPlanner& planner, const std::set<int>& kept_interrupts);
void plan_partitions(QuietPlanner& planner, const PartitionCandidates& candidates);
void plan_tuning(QuietPlanner& planner);

}  // namespace coreward
