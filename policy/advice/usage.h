#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/plan/plan.h"

// What the host and the pods use, and the reservation that would have been enough.
namespace coreward {

// Nothing where it is unknown.
using Figure = std::optional<std::uint64_t>;

struct Figures {
  Figure memory{};  // bytes, as `memory_need` counts them
  Figure cpu{};     // millicores
  Figure pids{};

  bool operator==(const Figures&) const = default;
};

struct Measure {
  const char* name;
  Figure Figures::*figure;
  Kind limit;

  // "1.5Gi", "250m", "300", or "-" for what is unknown.
  std::string shown(const Figures& figures) const;
};

inline constexpr Measure kMemoryMeasure{"memory", &Figures::memory, Kind::kMemory};
inline constexpr Measure kCpuMeasure{"cpu", &Figures::cpu, Kind::kCpuWeight};
inline constexpr Measure kPidsMeasure{"pids", &Figures::pids, Kind::kPids};
inline constexpr std::array kMeasures{kMemoryMeasure, kCpuMeasure, kPidsMeasure};

// A quantity in the unit of its figure.
std::uint64_t figure_of(const MaybeSetting<Quantity>& amount, const Measure& measure);

struct Usage {
  Figures reserved{};
  Figures used{};
  Figures peak{};
};

struct CgroupUsage : Usage {
  std::string path;
  std::optional<Role> role;  // nothing for a cgroup of the host that no reservation is meant for
  Figure cpu_microseconds;
  Figures stalled_microseconds;  // for memory all its tasks waited at once, and for a CPU at least one
};

struct NodeUsage {
  std::vector<CgroupUsage> cgroups;  // the pods cgroup is the last
  Usage host;                        // all of them but the pods cgroup, together
  Diagnostics warnings;

  // All unknown if there is no pods cgroup.
  Usage pods() const;
};

// The host has its own, since its cgroups need not peak at the same time.
struct Peaks {
  Figures host{};
  std::map<std::string, Figures> cgroups{};
};

// Gives `usage` the higher of these peaks and its present use, and returns those. A cgroup that is gone drops out.
Peaks raise_peaks(NodeUsage& usage, const Peaks& earlier);
// Whether a peak is new, or higher by more than a twentieth.
bool has_clearly_risen(const Peaks& peaks, const Peaks& earlier);

// The peak where one is known, and else the present use.
Figures highest_use(const Usage& use);
// The reservation that leaves a margin above this use.
Figures recommend_reservation(const Figures& use);
// "412Mi of memory, 120m of CPU and 310 process ids", without what is unknown.
std::string in_prose(const Figures& figures);

}  // namespace coreward
