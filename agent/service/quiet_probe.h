#pragma once

#include <set>
#include <string>
#include <vector>

#include "policy/plan/plan.h"
#include "topology/base/root.h"

namespace coreward {

// Tells whether a pass for quiet CPUs would find anything to do for the same owners, at a small part of its cost.
// `bound` is that of `read_movable_kernel_threads`.
class QuietProbe {
 public:
  // Call it just before a pass, and `expect` after it.
  explicit QuietProbe(const Root& root);
  void expect(const Plan& plan);

  bool sees_moved_interrupt(const Root& root) const;
  bool sees_new_thread(const Root& root, std::set<int>& bound) const;
  bool sees_change(const Root& root, std::set<int>& bound) const;

 private:
  std::string inventory_;
  CpuSet online_;
  CpuSet avoided_;
  std::vector<std::pair<Resource, Value>> values_;
  std::set<int> threads_;
  std::set<int> moved_threads_;
};

}  // namespace coreward
