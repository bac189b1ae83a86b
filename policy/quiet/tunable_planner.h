#pragma once

#include <set>

#include "policy/quiet/quiet_plan.h"

namespace coreward {

// How one mask is kept off some CPUs.
struct MaskRule {
  const CpuSet& avoided;
  // The masks to try, best first, in place of an earlier one that has an avoided CPU.
  std::function<std::vector<CpuSet>(const CpuSet& earlier)> choices;
  // What a mask that is new to us would be without us. It differs where it was inherited from one of ours.
  std::function<CpuSet(const CpuSet& actual)> without_us = [](const CpuSet& actual) { return actual; };
  // False while the kernel itself rewrites such masks, so that a change is nobody's choice.
  bool changes_are_deliberate = true;
};

// Collects wanted tunables, each with the earlier value to record, and then adds the undo of all others in the record.
class TunablePlanner {
 public:
  TunablePlanner(const Machine& machine, const QuietSettings& settings, const QuietEvidence& node, const Record& record)
      : machine(machine), settings(settings), node(node), record_(record) {}

  const RecordedTunable* recorded(const TunableId& id) const;
  bool has_recorded(Tunable tunable) const;
  // Whether the rules for an item apply. If a neighbour manages it, its tunables are left alone, with a warning.
  bool is_ours(QuietItem item, std::initializer_list<Tunable> tunables);
  // What cannot be read is left alone, with a warning. Nothing then, or if it is absent.
  std::optional<std::string> read(const TunableId& id);
  void leave_alone(std::initializer_list<Tunable> tunables, const Error& cause);

  void leave_alone(std::initializer_list<Tunable> tunables) { left_alone_.insert(tunables); }
  bool is_settled(const TunableId& id) const { return settled_.contains(id); }

  WantedTunable& want(WantedTunable wanted);
  // Takes it out of the record, with no write.
  void forget(const TunableId& id);
  // Returns false where the node has no such tunable.
  bool set(const TunableId& id, const std::string& value, const std::string& reason);
  WantedTunable& keep_off(const TunableId& id, const CpuSet& actual, const MaskRule& rule, std::string reason);
  // The choices for a mask with no NUMA node to consider.
  std::vector<CpuSet> narrowed(const CpuSet& earlier) const;

  void warn(const char* id, std::string message) { plan.warnings.push_back({id, std::move(message)}); }
  void note_unmoved(const std::string& reason, std::string name);
  QuietPlan finish() &&;

  const Machine& machine;
  const QuietSettings& settings;
  const QuietEvidence& node;
  CpuSet quiet;    // online or not
  CpuSet avoided;  // by the kernel's work: the quiet CPUs, or all but the reserved ones
  QuietPlan plan;

 private:
  const Record& record_;
  std::set<Tunable> left_alone_;
  std::set<TunableId> settled_;
};

// What irqbalance is told so that it goes by its own configuration again.
std::string own_choice(Tunable tunable, const std::string& earlier);
// irqbalance answers with what it has put into effect, which lags, so the record stands for its value.
std::string last_told(const RecordedTunable& known, const std::string& own_choice);

// CRI-O adds its partitions' CPUs to the same cpuset.cpus.exclusive as we do, so only what we added there is ours.
CpuSet exclusive_cpus_of_others(const RecordedTunable* known, const std::string& actual);

// These add one kind of rule each.
void plan_interrupts(TunablePlanner& planner);
void plan_irqbalance(TunablePlanner& planner, const std::set<int>& kept_interrupts);
void plan_tuning(TunablePlanner& planner);

}  // namespace coreward
