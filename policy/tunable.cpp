#include "policy/tunable.h"

#include <array>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

using enum TunableFile::Form;
using enum TunableFile::Writer;

// In the order of Tunable.
// clang-format off
constexpr auto kTunables = std::to_array<TunableFile>({
    {"exclusive-cpus",        "/sys/fs/cgroup{}",                     "cpuset.cpus.exclusive",    kList, kFile},
    {"partition",             "/sys/fs/cgroup{}",                     "cpuset.cpus.partition",    kText, kFile},
    {"irqbalance-cpus",       "/run/irqbalance/irqbalance{}.sock",    "cpus",                     kList, kIrqbalanceSocket},
    {"irqbalance-interrupts", "/run/irqbalance/irqbalance{}.sock",    "ban irqs",                 kText, kIrqbalanceSocket},
    {"default-affinity",      "/proc/irq",                            "default_smp_affinity",     kMask, kFile},
    {"interrupt",             "/proc/irq/{}",                         "smp_affinity_list",        kList, kFile},
    {"workqueues",            "/sys/devices/virtual/workqueue",       "cpumask",                  kMask, kFile},
    {"kernel-thread",         "/proc/{}",                             "affinity",                 kList, kSchedSetaffinity},
    {"rps",                   "/sys/class/net/{}",                    "rps_cpus",                 kMask, kFile},
    {"watchdog",              "/proc/sys/kernel",                     "watchdog_cpumask",         kList, kFile},
    {"vmstat",                "/proc/sys/vm",                         "stat_interval",            kText, kFile},
    {"timers",                "/proc/sys/kernel",                     "timer_migration",          kText, kFile},
    {"neighbour-probes",      "/proc/sys/net/{}/neigh/default",       "interval_probe_time_ms",   kText, kFile},
    {"resume-latency",        "/sys/devices/system/cpu/cpu{}/power",  "pm_qos_resume_latency_us", kText, kFile},
    {"governor",              "/sys/devices/system/cpu/cpu{}/cpufreq", "scaling_governor",        kText, kFile},
});
// clang-format on

}  // namespace

const TunableFile& file_for(Tunable tunable) { return kTunables.at(static_cast<std::size_t>(tunable)); }

std::optional<Tunable> tunable_named(std::string_view name) {
  const auto* const found = std::ranges::find(kTunables, name, &TunableFile::name);
  return found == kTunables.end() ? std::nullopt : std::optional(static_cast<Tunable>(found - kTunables.begin()));
}

TunableId TunableId::of_process(Tunable tunable, int pid, std::uint64_t start_ticks) {
  return {.tunable = tunable, .subject = fmt::format("{}@{}", pid, start_ticks)};
}

int TunableId::pid() const { return parse_integer<int>(split(subject, '@').front()).value_or(-1); }

std::string TunableId::folder() const {
  const TunableFile& file = file_for(tunable);
  return fmt::format(fmt::runtime(file.folder), file.writer == kFile ? subject : std::to_string(pid()));
}

bool is_same_value(Tunable tunable, const std::string& one, const std::string& other, const CpuSet& online) {
  if (one == other || file_for(tunable).form == kText) return one == other;
  const Result<CpuSet> first = CpuSet::parse(one);
  const Result<CpuSet> second = CpuSet::parse(other);
  return first && second && (*first & online) == (*second & online);
}

}  // namespace coreward
