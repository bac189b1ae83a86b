#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/formats/tree.h"
#include "policy/settings.h"
#include "topology/base/diagnostic.h"

// How each release of containerd combines a configuration file with its imports:
// https://github.com/containerd/containerd/blob/main/cmd/containerd/server/config/config.go
namespace coreward {

// Each stands for the releases up to the next, which all read their files in the same way.
enum class ContainerdRelease { k1, k2_0, k2_3 };

struct ContainerdFile {
  std::string name;  // printable
  TreeNode document;

  std::optional<int> version(ContainerdRelease release) const;
};

// The file and its imports, in the order in which containerd merges them.
Result<std::vector<ContainerdFile>> read_with_imports(ConfigFiles& files, const std::string& config,
                                                      Diagnostics& warnings);

// False if the release refuses the version of these files.
bool accepts_version(ContainerdRelease release, const std::vector<ContainerdFile>& files);

// The driver of the default runtime, or else of the first by name that has runc's options. Nothing if that runtime sets
// none. Warns of the runtimes that the release passes over.
Result<MaybeSetting<CgroupDriver>> driver_under(ContainerdRelease release, const std::vector<ContainerdFile>& files,
                                                Diagnostics& warnings);

}  // namespace coreward
