#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topology/base/root.h"

namespace coreward {

struct PciDevice {
  enum class Kind { kNetwork, kGpu, kStorage, kOther };

  std::string address;  // "0000:3b:00.0"
  Kind kind = Kind::kOther;
  std::vector<std::string> names{};  // such as "eth0", "card0" or "nvme0"; none under vfio-pci
  std::optional<int> node{};
  bool is_virtual_function = false;
};

std::string_view name_of(PciDevice::Kind kind);

// All but the bridges, by address. None on a machine without PCI.
Result<std::vector<PciDevice>> read_pci_devices(const Root& root);

}  // namespace coreward
