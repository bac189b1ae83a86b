#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace coreward {

// A parser of ours. `run` aborts if one of its promises is broken, and says whether the input was accepted.
struct FuzzTarget {
  std::string_view name;
  bool (*run)(std::string_view input);
  std::vector<std::string> seeds;  // each is accepted
};

const std::vector<FuzzTarget>& fuzz_targets();

}  // namespace coreward
