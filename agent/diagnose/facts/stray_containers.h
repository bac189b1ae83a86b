#pragma once

#include <string>
#include <vector>

#include "agent/diagnose/facts/pod_tree.h"

namespace coreward {

struct Facts;

// A container of this kubelet that runs outside the pods cgroup.
struct StrayContainer {
  std::string cgroup;
  SeenPod pod;  // only its uid and its names, as far as they are known
  // With the cgroupfs driver, containerd takes a systemd name such as "a.slice:cri-containerd:ID" for a folder's name.
  bool has_unexpanded_name = false;
};

// Looks among the cgroups and the processes that `facts` already has.
std::vector<StrayContainer> find_stray_containers(const Facts& facts);

}  // namespace coreward
