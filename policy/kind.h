#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "topology/cpu_set.h"

namespace coreward {

// A hybrid host counts as v1: that is where its controllers are.
enum class CgroupVersion { kV1, kV2 };

// Those that the kubelet demands of a cgroup. kSystemd is v1's name=systemd tree, which only tracks processes.
enum class Controller { kCpu, kCpuacct, kCpuset, kMemory, kPids, kHugetlb, kSystemd };
using Controllers = std::set<Controller>;

const char* name_of(Controller controller);
std::string names_of(const Controllers& controllers);
// Those that a cgroup.controllers file lists.
Controllers parse_controllers(std::string_view list);

// All that coreward can set on a node, in the order of writing. Each has a row in kind.cpp.
enum class Kind {
  kCgroup,
  kControllers,
  kCpus,
  kMems,
  kCpuWeight,
  kMemory,
  kMemoryMin,
  kPids,
  kCpuQuota,
  kTasks,
  // The rest keep other work off exclusive CPUs. A partition changes the masks of kernel threads, so it comes before
  // them, and irqbalance is told before it could move an interrupt back.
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

// A number, a set of CPUs or nodes, or text. What a file holds but its kind cannot parse is text too.
using Value = std::variant<std::uint64_t, CpuSet, std::string>;

inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

// The kubelet's conversions. Runtimes and systemd have others, which give other numbers. See
// https://github.com/kubernetes/kubernetes/blob/v1.33.0/pkg/kubelet/cm/helpers_linux.go and cgroup_manager_linux.go.
constexpr std::uint64_t shares_of_milli(std::int64_t milli) {
  return static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(std::min<std::int64_t>(milli, 256'000) * 1024 / 1000, 2, 262'144));
}
constexpr std::uint64_t weight_of_shares(std::uint64_t shares) { return 1 + (shares - 2) * 9999 / 262'142; }

// How a kind is read and written. Each way has a writer in cgroupfs/.
enum class Via { kStructure, kCgroupFile, kTasks, kFile, kAffinity, kIrqbalance };

// How a kind's value is spelled. A mask is hexadecimal only in its file, and a list everywhere else. The kernel rounds
// bytes down to pages. A quota is in thousandths of a CPU, since its file's number means nothing without the period.
enum class Notation { kText, kList, kMask, kNumber, kBytes, kWeight, kQuota };

// What a resource gets once no plan wants it.
enum class Undo {
  kEarlier,
  kUnlessSetSince,  // the earlier value, unless somebody has set another since our write
  kOthersCpus,      // the CPUs that somebody else has added to the same list
  kBlank,           // nothing, so that its owner chooses again
};

// How the use of a limit is read. A limit below use would do harm.
struct Use {
  const char* file = nullptr;
  const char* droppable = nullptr;  // the key in memory.stat of what the kernel can simply drop
};

struct KindRow {
  Kind kind = Kind::kCgroup;
  Via via = Via::kFile;
  Notation notation = Notation::kText;
  const char* file = "";

  // These two are for the kinds that keep CPUs quiet.
  const char* name = nullptr;    // in the undo log, the metrics and JSON
  const char* folder = nullptr;  // "{}" stands for the subject

  Undo undo = Undo::kEarlier;
  std::array<int, 2> refusals{};  // the errors with which the kernel says that it will never allow the change

  // For a cgroup's files.
  std::optional<CgroupVersion> only{};
  Controller controller = Controller::kSystemd;
  const char* property = nullptr;       // systemd's; null where systemd leaves the file alone
  const char* overridden_by = nullptr;  // a property that, while set, makes systemd ignore `property`
  const char* unlimited = "max";
  std::uint64_t initial = kUnlimited;  // a new cgroup's number
  std::uint64_t unset = kUnlimited;    // the property's number while nobody has set it
  Use use{};

  // A planned value as the file will read back, so that comparing the two never finds drift that is not there.
  Value in_kernel_units(const Value& planned, std::uint64_t page_bytes) const;
  std::uint64_t weight_of_milli(std::int64_t milli) const {
    return std::get<std::uint64_t>(in_kernel_units(shares_of_milli(milli), 1));
  }
  std::optional<Value> parse(std::string_view text) const;
  Value parse_or_text(std::string_view text) const { return parse(text).value_or(std::string(text)); }
  std::string format(const Value& value) const;
  bool holds_cpus() const { return notation == Notation::kList || notation == Notation::kMask; }
  bool is_for(CgroupVersion version) const { return only.value_or(version) == version; }
};

std::span<const KindRow> all_rows();
// The version matters only for a cgroup's files. A kind that it lacks gives the other version's row.
const KindRow& row_of(Kind kind, CgroupVersion version = CgroupVersion::kV2);
// By its `name`, or by its file if it is a cgroup's. Null if there is none.
const KindRow* row_named(std::string_view name);
inline bool is_for_quiet_cpus(Kind kind) { return kind > Kind::kTasks; }
// These are planned and written with the kinds for quiet CPUs, but also while those are off.
inline bool is_for_partitions(Kind kind) { return kind == Kind::kExclusiveCpus || kind == Kind::kPartition; }

// The subjects of kProbeInterval.
inline constexpr std::array kNeighbourProtocols{"ipv4", "ipv6"};

// One thing that has a value.
struct Resource {
  Kind kind = Kind::kCgroup;
  // A cgroup, an interrupt, a CPU, a queue or a protocol. A process is "PID@START", since process ids are reused.
  std::string subject{};

  static Resource of_process(Kind kind, int pid, std::uint64_t start_ticks);
  static Resource numbered(Kind kind, int number) { return {kind, std::to_string(number)}; }
  int pid() const;
  // Where its file is. For a cgroup's own kinds that is the cgroup, whose mount depends on the node.
  std::string folder() const;
  // How reports name it: a partition by its cgroup, like that cgroup's other files.
  std::string place() const { return is_for_partitions(kind) ? subject : folder(); }
  std::string path() const { return folder() + "/" + row_of(kind).file; }
  auto operator<=>(const Resource&) const = default;
};

// The set that a value holds; empty if it holds none.
const CpuSet& cpus_in(const Value& value);
// Whether two masks or other values have the same effect. The kernel keeps or drops a mask's offline CPUs as it likes.
bool has_same_effect(const Value& one, const Value& other, const CpuSet& online);

}  // namespace coreward
