#pragma once

#include "agent/formats/config_files.h"
#include "policy/advice/proposal.h"

// What another tool's file asks for. Each takes plain text.
namespace coreward {

// https://github.com/redhat-performance/tuned/blob/master/profiles/cpu-partitioning/cpu-partitioning-variables.conf
Result<Intent> read_tuned_variables(const TextFile& file, const Machine& machine);
// https://github.com/openshift/cluster-node-tuning-operator/blob/main/pkg/apis/performanceprofile/v2/performanceprofile_types.go
Result<Intent> read_performance_profile(const TextFile& file, const KubeletSettings& kubelet);

}  // namespace coreward
