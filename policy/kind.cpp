#include "policy/kind.h"

#include <cerrno>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array kControllerNames{"cpu", "cpuacct", "cpuset", "memory", "pids", "hugetlb", "systemd"};

// In the order of Kind. On v1 the properties are those that the kubelet uses.
constexpr auto kRows = [] {
  using enum CgroupVersion;
  using enum Notation;
  using enum Via;
  // clang-format off
  return std::to_array<KindRow>({
    {Kind::kCgroup,      kStructure, kText, "cgroup"},
    {Kind::kControllers, kStructure, kText, "controllers"},
    {.kind = Kind::kCpus, .via = kCgroupFile, .notation = kList, .file = "cpuset.cpus", .only = kV2,
     .controller = Controller::kCpuset, .property = "AllowedCPUs"},
    {.kind = Kind::kCpus, .via = kCgroupFile, .notation = kList, .file = "cpuset.cpus", .only = kV1,
     .controller = Controller::kCpuset},
    {.kind = Kind::kMems, .via = kCgroupFile, .notation = kList, .file = "cpuset.mems", .only = kV2,
     .controller = Controller::kCpuset, .property = "AllowedMemoryNodes"},
    {.kind = Kind::kMems, .via = kCgroupFile, .notation = kList, .file = "cpuset.mems", .only = kV1,
     .controller = Controller::kCpuset},
    {.kind = Kind::kCpuWeight, .via = kCgroupFile, .notation = kWeight, .file = "cpu.weight", .only = kV2,
     .controller = Controller::kCpu, .property = "CPUWeight", .initial = 100},
    {.kind = Kind::kCpuWeight, .via = kCgroupFile, .notation = kNumber, .file = "cpu.shares", .only = kV1,
     .controller = Controller::kCpu, .property = "CPUShares", .overridden_by = "CPUWeight", .initial = 1024},
    {.kind = Kind::kMemory, .via = kCgroupFile, .notation = kBytes, .file = "memory.max", .only = kV2,
     .controller = Controller::kMemory, .property = "MemoryMax", .use = {"memory.current", "inactive_file"}},
    {.kind = Kind::kMemory, .via = kCgroupFile, .notation = kBytes, .file = "memory.limit_in_bytes", .only = kV1,
     .controller = Controller::kMemory, .property = "MemoryLimit", .overridden_by = "MemoryMax", .unlimited = "-1",
     .use = {"memory.usage_in_bytes", "total_inactive_file"}},
    {.kind = Kind::kMemoryMin, .via = kCgroupFile, .notation = kBytes, .file = "memory.min", .undo = Undo::kUnlessSetSince, .only = kV2,
     .controller = Controller::kMemory, .property = "MemoryMin", .initial = 0, .unset = 0},
    {.kind = Kind::kPids, .via = kCgroupFile, .notation = kNumber, .file = "pids.max",
     .controller = Controller::kPids, .property = "TasksMax", .use = {"pids.current"}},
    {.kind = Kind::kCpuQuota, .via = kCgroupFile, .notation = kQuota, .file = "cpu.max", .only = kV2,
     .controller = Controller::kCpu, .property = "CPUQuotaPerSecUSec", .unlimited = "no limit"},
    {.kind = Kind::kCpuQuota, .via = kCgroupFile, .notation = kQuota, .file = "cpu.cfs_quota_us", .only = kV1,
     .controller = Controller::kCpu, .property = "CPUQuotaPerSecUSec", .unlimited = "no limit"},
    {Kind::kTasks, kTasks, kText, "tasks"},

    {Kind::kExclusiveCpus,        kFile,       kList,   "cpuset.cpus.exclusive",    "exclusive-cpus",        "/sys/fs/cgroup{}", Undo::kOthersCpus},
    {Kind::kPartition,            kFile,       kText,   "cpuset.cpus.partition",    "partition",             "/sys/fs/cgroup{}"},
    {Kind::kIrqbalanceCpus,       kIrqbalance, kList,   "cpus",                     "irqbalance-cpus",       "/run/irqbalance/irqbalance{}.sock", Undo::kBlank},
    {Kind::kIrqbalanceInterrupts, kIrqbalance, kText,   "ban irqs",                 "irqbalance-interrupts", "/run/irqbalance/irqbalance{}.sock"},
    {Kind::kDefaultAffinity,      kFile,       kMask,   "default_smp_affinity",     "default-affinity",      "/proc/irq"},
    // A managed interrupt gives EIO on Linux 6.1, and EPERM later.
    {Kind::kInterruptAffinity,    kFile,       kList,   "smp_affinity_list",        "interrupt",             "/proc/irq/{}", Undo::kEarlier, {EIO, EPERM}},
    {Kind::kWorkqueueCpus,        kFile,       kMask,   "cpumask",                  "workqueues",            "/sys/devices/virtual/workqueue"},
    {Kind::kThreadAffinity,       kAffinity,   kList,   "affinity",                 "kernel-thread",         "/proc/{}", Undo::kEarlier, {EINVAL}},
    {Kind::kRpsCpus,              kFile,       kMask,   "rps_cpus",                 "rps",                   "/sys/class/net/{}"},
    {Kind::kWatchdogCpus,         kFile,       kList,   "watchdog_cpumask",         "watchdog",              "/proc/sys/kernel"},
    {Kind::kStatInterval,         kFile,       kNumber, "stat_interval",            "vmstat",                "/proc/sys/vm", Undo::kUnlessSetSince},
    {Kind::kTimerMigration,       kFile,       kNumber, "timer_migration",          "timers",                "/proc/sys/kernel"},
    {Kind::kProbeInterval,        kFile,       kNumber, "interval_probe_time_ms",   "neighbour-probes",      "/proc/sys/net/{}/neigh/default", Undo::kUnlessSetSince},
    {Kind::kResumeLatency,        kFile,       kText,   "pm_qos_resume_latency_us", "resume-latency",        "/sys/devices/system/cpu/cpu{}/power"},
    {Kind::kGovernor,             kFile,       kText,   "scaling_governor",         "governor",              "/sys/devices/system/cpu/cpu{}/cpufreq"},
  });
  // clang-format on
}();
static_assert(std::ranges::is_sorted(kRows, {}, &KindRow::kind));

}  // namespace

const char* name_of(Controller controller) { return kControllerNames.at(static_cast<std::size_t>(controller)); }

std::string names_of(const Controllers& controllers) {
  std::string names;
  for (const Controller controller : controllers)
    names += fmt::format("{}{}", names.empty() ? "" : " ", name_of(controller));
  return names;
}

Controllers parse_controllers(std::string_view list) {
  Controllers controllers;
  for (const std::string_view name : words(list)) {
    const auto* const found = std::find(kControllerNames.begin(), kControllerNames.end(), name);
    if (found != kControllerNames.end()) controllers.insert(static_cast<Controller>(found - kControllerNames.begin()));
  }
  return controllers;
}

Value KindRow::in_kernel_units(const Value& planned, std::uint64_t page_bytes) const {
  const auto* const number = std::get_if<std::uint64_t>(&planned);
  if (number == nullptr || *number == kUnlimited) return planned;
  if (notation == Notation::kWeight) return weight_of_shares(*number);
  return notation == Notation::kBytes ? *number - *number % page_bytes : *number;
}

std::optional<Value> KindRow::parse(std::string_view text) const {
  // v1 prints "no memory limit" as the largest multiple of the page size below 2^63.
  constexpr std::uint64_t kAsGoodAsUnlimited = std::uint64_t{1} << 62;
  if (notation == Notation::kText) return std::string(text);
  if (holds_cpus()) {
    Result<CpuSet> set = CpuSet::parse(text);
    return set ? std::optional<Value>(*std::move(set)) : std::nullopt;
  }
  if (text == "max" || text == "-1" || text == unlimited) return kUnlimited;
  if (notation == Notation::kQuota && text.ends_with('m')) text.remove_suffix(1);
  const std::optional<std::uint64_t> number = parse_integer<std::uint64_t>(text);
  if (!number) return std::nullopt;
  return *number >= kAsGoodAsUnlimited ? kUnlimited : *number;
}

std::string KindRow::format(const Value& value) const {
  if (const auto* const text = std::get_if<std::string>(&value)) return *text;
  if (const auto* const set = std::get_if<CpuSet>(&value)) return set->str();
  const std::uint64_t number = std::get<std::uint64_t>(value);
  return number == kUnlimited ? unlimited : std::to_string(number) + (notation == Notation::kQuota ? "m" : "");
}

std::span<const KindRow> all_rows() { return kRows; }

const KindRow& row_of(Kind kind, CgroupVersion version) {
  const auto rows = std::ranges::equal_range(kRows, kind, {}, &KindRow::kind);
  return rows.front().is_for(version) ? rows.front() : rows.back();
}

const KindRow* row_named(std::string_view name) {
  const auto* const found = std::ranges::find_if(kRows, [name](const KindRow& row) {
    return row.name != nullptr ? row.name == name : row.via == Via::kCgroupFile && row.file == name;
  });
  return found == kRows.end() ? nullptr : found;
}

Resource Resource::of_process(Kind kind, int pid, std::uint64_t start_ticks) {
  return {kind, fmt::format("{}@{}", pid, start_ticks)};
}

int Resource::pid() const { return parse_integer<int>(split(subject, '@').front()).value_or(-1); }

std::string Resource::folder() const {
  const KindRow& row = row_of(kind);
  if (row.folder == nullptr) return subject;
  return fmt::format(fmt::runtime(row.folder), row.via == Via::kFile ? subject : std::to_string(pid()));
}

const CpuSet& cpus_in(const Value& value) {
  static const CpuSet kNone;
  const auto* const set = std::get_if<CpuSet>(&value);
  return set != nullptr ? *set : kNone;
}

bool has_same_effect(const Value& one, const Value& other, const CpuSet& online) {
  const bool are_sets = std::holds_alternative<CpuSet>(one) && std::holds_alternative<CpuSet>(other);
  return one == other || (are_sets && (cpus_in(one) & online) == (cpus_in(other) & online));
}

}  // namespace coreward
