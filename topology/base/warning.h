#pragma once

#include <string>
#include <vector>

namespace coreward {

// Something that the operator should know, and that stops nothing. Ids are stable.
struct Warning {
  std::string id;
  std::string message;

  bool operator==(const Warning&) const = default;
};

using Warnings = std::vector<Warning>;

}  // namespace coreward
