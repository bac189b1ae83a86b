#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "topology/cpu_set.h"

namespace coreward {

// What can be set on a node beside a cgroup's limits, in the order of writing. A partition changes the masks of kernel
// threads, so it comes before them, and irqbalance is told before it could move an interrupt back.
enum class Tunable {
  kExclusiveCpus,
  kPartition,
  kIrqbalanceCpus,
  kIrqbalanceInterrupts,
  kDefaultAffinity,
  kInterruptAffinity,
  kWorkqueueCpus,
  kThreadAffinity,
  kRpsCpus,
  kWatchdogCpus,
  kStatInterval,
  kTimerMigration,
  kProbeInterval,
  kResumeLatency,
  kGovernor
};

// One row of the table in tunable.cpp. Outside its file, a set of CPUs is always text in the kernel's list form.
struct TunableFile {
  enum class Form { kText, kList, kMask };
  enum class Writer { kFile, kSchedSetaffinity, kIrqbalanceSocket };

  const char* name;    // in the record, the metrics and JSON
  const char* folder;  // "{}" stands for the subject
  const char* file;
  Form form;
  Writer writer;
};

const TunableFile& file_for(Tunable tunable);
std::optional<Tunable> tunable_named(std::string_view name);

// The subjects of kProbeInterval.
inline constexpr std::array kNeighbourProtocols{"ipv4", "ipv6"};

struct TunableId {
  Tunable tunable = Tunable::kDefaultAffinity;
  // An interrupt, a CPU, a cgroup, a queue or a protocol. A process is "PID@START", since process ids are reused.
  std::string subject{};

  static TunableId of_process(Tunable tunable, int pid, std::uint64_t start_ticks);
  int pid() const;
  std::string folder() const;
  std::string path() const { return folder() + "/" + file_for(tunable).file; }
  auto operator<=>(const TunableId&) const = default;
};

// Whether two values have the same effect. The kernel keeps or drops a mask's offline CPUs as it likes.
bool is_same_value(Tunable tunable, const std::string& one, const std::string& other, const CpuSet& online);

}  // namespace coreward
