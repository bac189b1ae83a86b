#pragma once

#include <string>
#include <vector>

#include "agent/inputs/node/quiet.h"

namespace coreward {

// Tells whether a pass for quiet CPUs would find anything to do, at a small part of its cost.
class QuietProbe {
 public:
  // Call it just before a pass, and `expect` after it.
  QuietProbe(const Node& node, const NodePlan& host, const QuietHints& hints);
  void expect(const QuietPlan& plan);

  bool sees_moved_interrupt(const Node& node) const;
  bool sees_new_thread(const Node& node, QuietHints& hints) const;
  bool sees_change(const Node& node, const NodePlan& host, QuietHints& hints) const;

 private:
  std::string inventory_;
  CpuSet avoided_;
  std::vector<std::pair<TunableId, std::string>> values_;
  std::set<int> threads_;
  std::set<int> moved_threads_;
};

}  // namespace coreward
