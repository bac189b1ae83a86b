#pragma once

#include <string>

#include "agent/formats/config_files.h"
#include "policy/settings.h"

namespace coreward {

// The `cgroup_manager` that CRI-O's unit or files set, if any:
// https://github.com/cri-o/cri-o/blob/main/pkg/config/config.go
Result<MaybeSetting<CgroupDriver>> crio_driver(ConfigFiles& files);

// The CPUs of CRI-O's workloads and of `infra_ctr_cpuset`. Passes over a broken file, which crio_driver reports.
CpuSet crio_cpus(ConfigFiles& files);

bool is_crio_config(const std::string& path);
// A file with only those settings, for a snapshot.
std::string bare_crio_config(const std::string& bytes);

}  // namespace coreward
