#pragma once

#include <optional>
#include <string>

#include "agent/inputs/formats/config_files.h"
#include "policy/settings.h"
#include "topology/base/diagnostic.h"

namespace coreward {

inline constexpr const char* kNriSocket = "/run/nri/nri.sock";

// The ids of the warnings about a runtime that serves no kubelet, and about one handler that runs no pod.
inline constexpr const char* kRuntimeWillNotStart = "runtime-will-not-start";
inline constexpr const char* kRuntimeHandlerBroken = "runtime-handler-broken";
// These matter only if a kubelet uses that runtime. Docker's containerd has its CRI plugin off on purpose.
void drop_runtime_faults(Diagnostics& warnings);

// The driver that the container runtime's files name. The kubelet's `endpoint`, which may be empty, and the file of a
// distribution's own containerd tell which runtime counts. A broken file is only a warning, since other evidence can
// stand in. `kubelet_driver` is the driver that the kubelet's own settings name.
MaybeSetting<CgroupDriver> find_runtime_driver(ConfigFiles& files, const std::string& endpoint,
                                               const std::optional<std::string>& own_containerd,
                                               const MaybeSetting<CgroupDriver>& kubelet_driver, Diagnostics& warnings);

// The `cgroup_manager` that CRI-O's unit or files set, if any. It holds for every handler. Warns of the
// settings with which CRI-O does not start:
// https://github.com/cri-o/cri-o/blob/main/pkg/config/config.go
Result<MaybeSetting<CgroupDriver>> crio_driver(ConfigFiles& files, Diagnostics& warnings);

// The CPUs of CRI-O's workloads and of `infra_ctr_cpuset`. Passes over a broken file, which crio_driver reports.
CpuSet crio_cpus(ConfigFiles& files);

inline constexpr const char* kCrioIrqAnnotation = "irq-load-balancing.crio.io";
inline constexpr const char* kCrioPartitionAnnotation = "cpu-load-balancing.crio.io";
// The file that lets pods have one of the annotations that tune CPUs, if a file does.
Result<std::optional<std::string>> crio_file_that_allows(ConfigFiles& files, const char* annotation);

bool is_crio_config(const std::string& path);
// Reduces one of CRI-O's files to the settings that we read, for a snapshot.
std::string redact_crio_config(const std::string& bytes);

// Reads the cgroup driver of the host's containerd from the file that its unit names and from its imports, and warns of
// settings that containerd ignores. Without a file it returns nothing, unless that containerd `is_in_use`.
Result<MaybeSetting<CgroupDriver>> host_containerd_driver(ConfigFiles& files, bool is_in_use,
                                                          const MaybeSetting<CgroupDriver>& kubelet_driver,
                                                          Diagnostics& warnings);

// What the files of the host's containerd say of NRI.
struct ContainerdNri {
  std::optional<bool> is_enabled{};   // nothing if that depends on a release that we cannot tell
  std::optional<TextFile> drop_in{};  // a file that would enable it, if containerd imports a folder
};
Result<ContainerdNri> host_containerd_nri(ConfigFiles& files);

// The driver of a containerd that a distribution brings along.
Result<MaybeSetting<CgroupDriver>> own_containerd_driver(ConfigFiles& files, const std::string& config,
                                                         Diagnostics& warnings);

// These two facts are stored as a note at the end of the driver's origin, so people see them and a snapshot keeps them.
// Whether the driver is set in containerd 1, which has no RuntimeConfig call to pass it on to the kubelet.
bool is_kept_from_kubelet(const Setting<CgroupDriver>& driver);
// Whether the driver is only containerd's default. The kubelet may never learn it, so it does not show where pods are.
bool is_assumed(const Setting<CgroupDriver>& driver);

}  // namespace coreward
