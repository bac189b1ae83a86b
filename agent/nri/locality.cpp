#include <fmt/core.h>

#include "agent/nri/runtime.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// A privileged container is given every device of the host, which says nothing about where it should run.
constexpr std::size_t kMostDevices = 32;

std::vector<std::string> sysfs_folders(const Root& root, const Device& device) {
  constexpr std::string_view kVfio = "/dev/vfio/";
  const auto group = device.path.starts_with(kVfio)
                         ? parse_integer<unsigned>(std::string_view(device.path).substr(kVfio.size()))
                         : std::nullopt;
  if (!group)
    return {fmt::format("/sys/dev/{}/{}:{}/device", device.is_block ? "block" : "char", device.major_number,
                        device.minor_number)};
  std::vector<std::string> folders;
  const std::string members = fmt::format("/sys/kernel/iommu_groups/{}/devices", *group);
  for (const DirectoryEntry& entry : root.list(members).value_or(std::vector<DirectoryEntry>()))
    folders.push_back(fmt::format("{}/{}", members, entry.name));
  return folders;
}

}  // namespace

CpuSet nodes_of_device_files(const Root& root, const RuntimeContainer& container) {
  CpuSet nodes;
  if (container.devices.size() > kMostDevices) return nodes;
  for (const Device& device : container.devices) {
    for (const std::string& folder : sysfs_folders(root, device)) {
      const auto node = parse_integer<unsigned>(root.attribute(folder + "/numa_node").value_or(""));
      if (node && *node < kMaxCpus) nodes.insert(static_cast<int>(*node));
    }
  }
  return nodes;
}

}  // namespace coreward
