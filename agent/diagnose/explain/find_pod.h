#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/diagnose/explain/declarations.h"

namespace coreward {

struct NamedPod {
  SeenPod pod;              // without a cgroup if it has none
  std::string container{};  // its label, if one was named
};

// `name` is POD, NAMESPACE/POD or the uid, any of those with /CONTAINER, or a container's id or the start of one.
Result<NamedPod> find_pod(const Facts& facts, const std::vector<PodDeclaration>& declarations, std::string_view name);

// Those that still run in the pods cgroup of the driver that the kubelet had before.
std::vector<SeenPod> pods_of_other_driver(const Facts& facts);

}  // namespace coreward
