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
  bool is_ignored = false;
};
using Findings = std::vector<Finding>;

struct Diagnosis {
  struct Outcome {
    std::string id;
    std::string_view result;  // "passed", "found", "not-checked", or "not-applicable" with nothing to check
  };

  Findings findings;  // the most severe first, and the ignored ones last
  std::vector<Outcome> checks;

  bool is_healthy() const {
    return findings.empty() || findings.front().is_ignored || findings.front().severity == Severity::kInfo;
  }
};

// The findings that `doctor.ignore` names are ignored too.
Diagnosis diagnose(const Facts& facts, std::vector<std::string> ignored = {});

}  // namespace coreward
