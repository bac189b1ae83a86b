#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "topology/base/root.h"

namespace coreward {

// The checkpoint of the kubelet's memory manager, memory_manager_state.
struct MemoryManagerState {
  // In bytes.
  struct Table {
    std::uint64_t total = 0;
    std::uint64_t system_reserved = 0;
    std::uint64_t allocatable = 0;
    std::uint64_t reserved = 0;  // for containers
    std::uint64_t free = 0;
  };
  struct NumaNode {
    std::uint64_t assignments = 0;
    std::map<std::string, Table> tables;  // by resource, such as "memory" or "hugepages-1Gi"
  };
  struct Block {
    std::vector<int> nodes;
    std::string resource;
    std::uint64_t bytes = 0;
  };

  std::string policy;
  std::map<int, NumaNode> nodes;
  std::vector<Block> blocks;          // of each container, or of its pod if memory is assigned to the whole pod
  std::optional<std::string> damage;  // why the kubelet will not read the file
};

// Nothing if there is no file.
Result<std::optional<MemoryManagerState>> read_memory_manager_state(const Root& root, const std::string& file);

}  // namespace coreward
