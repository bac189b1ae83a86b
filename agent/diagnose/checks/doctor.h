#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "topology/base/diagnostic.h"
#include "topology/base/text.h"

namespace coreward {

struct Facts;

struct Finding : Diagnostic {
  // The id of the finding that stands before this one and has the fix to begin with. Empty for most.
  std::string folded_under{};
  // One that is folded is an effect, unless it is a reason why the failed kubelet cannot start.
  bool is_obstacle = false;
};

struct Diagnosis {
  struct Outcome {
    std::string id;
    std::string_view result;  // "passed", "found", "not-checked", or "not-applicable" with nothing to check
  };

  // A failed kubelet first, then the most severe, and the ignored ones last. Each is followed by those folded under it.
  std::vector<Finding> findings;
  std::vector<Outcome> checks;
  std::vector<std::string> ignored;  // ids

  bool is_ignored(const Diagnostic& finding) const { return is_among(ignored, finding.id); }
  bool is_healthy() const {
    return std::ranges::all_of(
        findings, [this](const Finding& one) { return is_ignored(one) || one.severity == Severity::kInfo; });
  }
};

// The findings that `doctor.ignore` names are ignored too.
Diagnosis diagnose(const Facts& facts, std::vector<std::string> ignored = {});

}  // namespace coreward
