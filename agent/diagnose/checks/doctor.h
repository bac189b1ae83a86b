#pragma once

#include <string>
#include <vector>

#include "topology/base/diagnostic.h"
#include "topology/base/text.h"

namespace coreward {

struct Facts;

struct Diagnosis {
  struct Outcome {
    std::string id;
    std::string_view result;  // "passed", "found", "not-checked", or "not-applicable" with nothing to check
  };

  Diagnostics findings;  // the most severe first, and the ignored ones last
  std::vector<Outcome> checks;
  std::vector<std::string> ignored;  // ids

  bool is_ignored(const Diagnostic& finding) const { return is_among(ignored, finding.id); }
  bool is_healthy() const {
    return findings.empty() || is_ignored(findings.front()) || findings.front().severity == Severity::kInfo;
  }
};

// The findings that `doctor.ignore` names are ignored too.
Diagnosis diagnose(const Facts& facts, std::vector<std::string> ignored = {});

}  // namespace coreward
