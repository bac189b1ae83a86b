#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "topology/machine.h"

namespace coreward {

enum Level : std::size_t { kCore, kCache, kNode, kSocket, kLevels };

// The kubelet simplifies the topology. The two views differ only where cores or sockets are not all alike.
enum class View {
  kActual,   // cores are sibling sets, and each unit has its own size
  kKubelet,  // cores are firmware ids, and every core and socket is taken to have the average size
};

// The machine as the picker needs it. A unit is one core, L3 cache, NUMA node or socket.
class PickTopology {
 public:
  struct Row {
    int cpu = 0;
    std::array<int, kLevels> ids{};
  };
  struct Unit {
    int id = 0;
    std::vector<int> cpus;  // ascending
  };

  PickTopology(const std::vector<Row>& rows, View view);
  PickTopology(const Machine& machine, View view);

  const CpuSet& cpus() const { return cpus_; }
  // In ascending order of id, so that a lower index is a lower id.
  const std::vector<Unit>& units(Level level) const { return units_[level]; }
  std::size_t unit_of(Level level, int cpu) const { return unit_of_[level][static_cast<std::size_t>(cpu)]; }
  int size(Level level, std::size_t unit) const { return static_cast<int>(units_[level][unit].cpus.size()); }
  // Rounded down.
  int average_size(Level level) const { return cpu_count_ / static_cast<int>(units_[level].size()); }
  bool has_even_cores() const { return has_even_cores_; }
  // How many free CPUs make the unit count as wholly free.
  int whole_size(Level level, std::size_t unit) const;
  // The given CPUs together with their sibling threads.
  CpuSet whole_cores(const CpuSet& some) const { return whole_units(kCore, some); }
  CpuSet whole_sockets(const CpuSet& some) const { return whole_units(kSocket, some); }
  // These two convert between CPUs and the kernel's ids of their NUMA nodes.
  CpuSet nodes_of(const CpuSet& some) const;
  CpuSet cpus_on(const CpuSet& nodes) const;

 private:
  CpuSet whole_units(Level level, const CpuSet& some) const;

  View view_;
  int cpu_count_;
  bool has_even_cores_ = true;
  CpuSet cpus_;
  std::array<std::vector<Unit>, kLevels> units_;
  std::array<std::vector<std::size_t>, kLevels> unit_of_;
};

}  // namespace coreward
