#include "topology/devices.h"

#include <array>

#include <fmt/core.h>

#include "topology/base/text.h"
#include "topology/cpu_set.h"

namespace coreward {
namespace {

constexpr const char* kPciFolder = "/sys/bus/pci/devices";

// The first byte of a device's class. See https://github.com/torvalds/linux/blob/master/include/linux/pci_ids.h.
enum BaseClass : unsigned { kStorageClass = 1, kNetworkClass = 2, kDisplayClass = 3, kBridgeClass = 6 };

PciDevice::Kind kind_of(unsigned base_class) {
  using Kind = PciDevice::Kind;
  return base_class == kNetworkClass   ? Kind::kNetwork
         : base_class == kDisplayClass ? Kind::kGpu
         : base_class == kStorageClass ? Kind::kStorage
                                       : Kind::kOther;
}

// A virtio device has its names one level down.
std::vector<std::string> names_in(const Root& root, const std::string& folder, bool looks_below) {
  constexpr std::array kClasses{"block", "drm", "infiniband", "net", "nvme"};
  std::vector<std::string> names;
  for (const std::string& child : root.subdirectories(folder)) {
    const std::string path = fmt::format("{}/{}", folder, child);
    if (is_among(kClasses, child)) std::ranges::move(root.subdirectories(path), std::back_inserter(names));
    if (looks_below && child.starts_with("virtio"))
      std::ranges::move(names_in(root, path, false), std::back_inserter(names));
  }
  return names;
}

}  // namespace

std::string_view name_of(PciDevice::Kind kind) {
  constexpr std::array kNames{"network", "gpu", "storage", "other"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Result<std::vector<PciDevice>> read_pci_devices(const Root& root) {
  const auto entries = TRY(root.list_if_present(kPciFolder));
  std::vector<PciDevice> devices;
  for (const DirectoryEntry& entry : entries) {
    const std::string folder = fmt::format("{}/{}", kPciFolder, entry.name);
    // A device can be removed at any moment.
    const std::optional<std::string> text = TRY(root.read_if_present(folder + "/class"));
    if (!text) continue;
    const std::string_view hex = trim(*text);
    const std::optional<unsigned> code =
        hex.starts_with("0x") ? parse_integer<unsigned>(hex.substr(2), 16) : std::nullopt;
    if (!code) return system_failure(fmt::format("{}/class: {} is no class", root.display(folder), in_quotes(hex)));
    if (*code >> 16 == kBridgeClass) continue;
    PciDevice& device = devices.emplace_back(PciDevice{.address = entry.name, .kind = kind_of(*code >> 16)});
    // The kernel writes -1 where the firmware does not tell.
    const auto node = parse_integer<unsigned>(root.attribute(folder + "/numa_node").value_or(""));
    if (node && *node < kMaxCpus) device.node = static_cast<int>(*node);
    if (device.kind == PciDevice::Kind::kOther) continue;
    device.names = names_in(root, folder, true);
    device.is_virtual_function = root.exists(folder + "/physfn");
  }
  return devices;
}

}  // namespace coreward
