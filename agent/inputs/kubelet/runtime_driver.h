#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/formats/tree.h"
#include "policy/settings.h"
#include "topology/base/diagnostic.h"

namespace coreward {

inline constexpr const char* kNriSocket = "/run/nri/nri.sock";

// The ids of the warnings about a runtime that serves no kubelet, and about one handler that runs no pod.
inline constexpr const char* kRuntimeWillNotStart = "runtime-will-not-start";
inline constexpr const char* kRuntimeHandlerBroken = "runtime-handler-broken";
// These matter only if a kubelet uses that runtime. Docker's containerd has its CRI plugin off on purpose.
void drop_runtime_faults(Diagnostics& warnings);

// What the kubelet needs of its runtime.
struct RuntimeClient {
  std::string endpoint;               // may be empty
  MaybeSetting<CgroupDriver> driver;  // as the kubelet's own settings name it
  // That of the pods cgroup which exists. It costs reads, so it is asked for only where handlers differ.
  std::function<MaybeSetting<CgroupDriver>()> driver_in_use;
};

// The driver that the container runtime's files name. The kubelet's endpoint and the file of a distribution's own
// containerd tell which runtime counts. A broken file is only a warning, since other evidence can stand in.
MaybeSetting<CgroupDriver> find_runtime_driver(ConfigFiles& files, const RuntimeClient& kubelet,
                                               const std::optional<std::string>& own_containerd, Diagnostics& warnings);

// Parses a file of `runtime`, and warns if the runtime's own parser must fail on it too.
Result<TreeNode> parse_runtime_file(const TextFile& file, const char* runtime, Diagnostics& warnings);

bool has_crio_files(ConfigFiles& files);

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
// settings that containerd ignores. Without a file it returns nothing, unless that containerd `is_in_use`. Nor does
// it if that containerd listens elsewhere than at the kubelet's endpoint.
Result<MaybeSetting<CgroupDriver>> host_containerd_driver(ConfigFiles& files, bool is_in_use,
                                                          const RuntimeClient& kubelet, Diagnostics& warnings);

// What the files of the host's containerd say of NRI.
struct ContainerdNri {
  std::optional<bool> is_enabled{};   // nothing if that depends on a release that we cannot tell
  std::optional<TextFile> drop_in{};  // a file that would enable it, if containerd imports a folder
};
Result<ContainerdNri> host_containerd_nri(ConfigFiles& files);

// The driver of a containerd that a distribution brings along.
Result<MaybeSetting<CgroupDriver>> own_containerd_driver(ConfigFiles& files, const std::string& config,
                                                         const RuntimeClient& kubelet, Diagnostics& warnings);

// These two facts are stored as a note at the end of the driver's origin, so people see them and a snapshot keeps them.
// Whether the driver is set in containerd 1, which has no RuntimeConfig call to pass it on to the kubelet.
bool is_kept_from_kubelet(const Setting<CgroupDriver>& driver);
// Whether the driver is only containerd's default. The kubelet may never learn it, so it does not show where pods are.
bool is_assumed(const Setting<CgroupDriver>& driver);

}  // namespace coreward
