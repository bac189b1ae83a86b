#pragma once

#include <string>

#include "agent/inputs/manifests/manifest_file.h"
#include "policy/simulation/pod_constraints.h"

namespace coreward {

// The host ports, the anti-affinity and the operating system in a pod's spec.
Result<PodConstraints> read_constraints(const TreeNode& spec, const std::string& namespace_name,
                                        const ManifestFile& file);

}  // namespace coreward
