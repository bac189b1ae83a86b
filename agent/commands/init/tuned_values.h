#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "topology/base/error.h"
#include "topology/machine.h"

namespace coreward {

// TuneD's list of CPUs. It may leave some out with "^" or "!", and hold masks, each of which ends at ",,".
Result<CpuSet> parse_tuned_cpus(std::string_view list);

// Expands ${variable} and ${f:function:argument} as TuneD does, with those of its functions that compute CPUs. See
// https://github.com/redhat-performance/tuned/tree/master/tuned/profiles/functions.
class TunedValues {
 public:
  explicit TunedValues(const Machine& machine) : machine_(machine) {}

  // A value can use only the variables that were set before it. One that cannot be expanded fails when it is used.
  void set(const std::string& name, std::string_view value);
  Result<std::string> expand(std::string_view value);

  bool has(const std::string& name) const { return variables_.contains(name); }
  bool is_used(const std::string& name) const { return used_.contains(name); }
  bool has_counted_cpus() const { return has_counted_cpus_; }

 private:
  Result<std::string> evaluate(std::string_view reference);
  Result<std::string> call(std::string_view function, std::string arguments);

  const Machine& machine_;
  std::map<std::string, Result<std::string>> variables_;
  std::set<std::string> used_;
  std::size_t expanded_bytes_ = 0;
  bool has_counted_cpus_ = false;
};

}  // namespace coreward
