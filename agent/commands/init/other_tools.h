#pragma once

#include <string>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/formats/tree.h"
#include "agent/inputs/node/read_inputs.h"
#include "policy/advice/proposal.h"

// Reads the settings of TuneD or OpenShift for `coreward init --from`.
namespace coreward {

// Finds TuneD's variables or a PerformanceProfile in a file's bytes, alone or inside Kubernetes objects.
Result<Intent> read_other_tool(const TextFile& bytes, const Node& node);

// A file of variables or a whole tuned.conf, as plain text. See
// https://github.com/redhat-performance/tuned/blob/master/profiles/cpu-partitioning/cpu-partitioning-variables.conf
Result<Intent> read_tuned_variables(const TextFile& file, const Node& node);
// https://github.com/openshift/cluster-node-tuning-operator/blob/main/pkg/apis/performanceprofile/v2/performanceprofile_types.go
Result<Intent> read_performance_profile(const TreeNode& profile, const std::string& file, const Config& config);

}  // namespace coreward
