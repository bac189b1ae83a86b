#pragma once

#include <string>
#include <vector>

#include "agent/log.h"

namespace coreward {

struct Facts;

struct Finding {
  Severity severity = Severity::kInfo;
  std::string message;
  std::vector<std::string> evidence{};
  std::string fix{};  // text to paste into a root shell; what needs a decision is a comment
  std::string id{};
};
using Findings = std::vector<Finding>;

struct Diagnosis {
  struct Outcome {
    std::string id;
    std::string_view result;  // "passed", "found" or "not-checked"
  };

  Findings findings;  // the most severe first
  std::vector<Outcome> checks;

  bool is_healthy() const { return findings.empty() || findings.front().severity == Severity::kInfo; }
};

Diagnosis diagnose(const Facts& facts);

}  // namespace coreward
