#include "agent/diagnose/facts/cgroup_load.h"

#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "policy/memory_need.h"

namespace coreward {
namespace {

// Reads a file that is spelled like the limit of that kind. Nothing if it is absent or unlimited.
std::optional<std::uint64_t> read_amount(const CgroupFiles& files, const KindRow& row, const char* name) {
  const std::optional<std::string> text = files.text(row.controller, name);
  if (!text) return std::nullopt;
  const std::optional<Value> value = row.parse(*text);
  if (!value && files.read_status != nullptr)
    *files.read_status = system_failure(fmt::format("{} of {} holds no number", name, printable(files.path)));
  return value && *value != Value(kUnlimited) ? std::optional(std::get<std::uint64_t>(*value)) : std::nullopt;
}

Allowance read_allowance(const CgroupFiles& files, Kind kind) {
  const KindRow& row = files.hierarchy.row(kind);
  return {.limit = read_amount(files, row, row.file), .used = read_amount(files, row, row.use.file)};
}

std::string read_memory_stat(const CgroupFiles& files) {
  return files.text(Controller::kMemory, "memory.stat").value_or("");
}

Footprint footprint_of(const CgroupFiles& files, const std::string& stat, bool counts_active_cache) {
  const Hierarchy& hierarchy = files.hierarchy;
  Footprint footprint{.memory = read_allowance(files, Kind::kMemory), .pids = read_pids(files)};
  std::optional<std::uint64_t>& used = footprint.memory.used;
  const std::optional<std::uint64_t> need = memory_need(stat, hierarchy.version());
  if (need && !counts_active_cache) {
    used = std::min(*need, used.value_or(*need));
  } else if (used) {
    *used -= std::min(*used, number_after(stat, hierarchy.row(Kind::kMemory).use.droppable).value_or(0));
  }
  footprint.cpu_seconds =
      hierarchy.is_v1()
          ? parse_integer<std::uint64_t>(files.text(Controller::kCpuacct, "cpuacct.usage").value_or("")).value_or(0) /
                1'000'000'000
          : files.counter(Controller::kCpu, "cpu.stat", "usage_usec") / 1'000'000;
  return footprint;
}

}  // namespace

Quota read_quota(const CgroupFiles& files) {
  const std::optional<std::int64_t> milli = files.quota();
  if (!milli) return {};
  const std::string stat = files.text(Controller::kCpu, "cpu.stat").value_or("");
  return {.milli = milli, .periods = number_after(stat, "nr_periods"), .throttled = number_after(stat, "nr_throttled")};
}

Allowance read_pids(const CgroupFiles& files) {
  Allowance pids = read_allowance(files, Kind::kPids);
  if (!pids.limit) return pids;
  // A kernel that has the local file also counts the limits of the cgroups below in the other one.
  std::optional<std::string> events = files.text(Controller::kPids, "pids.events.local");
  if (!events) events = files.text(Controller::kPids, "pids.events");
  pids.refusals = number_after(events.value_or(""), "max").value_or(0);
  return pids;
}

Footprint read_footprint(const CgroupFiles& files) {
  return footprint_of(files, read_memory_stat(files), /*counts_active_cache=*/false);
}

CgroupLoad read_cgroup_load(const Root& root, const Hierarchy& hierarchy, const std::string& path,
                            bool is_pods_cgroup) {
  CgroupLoad load;
  const CgroupFiles files{root, hierarchy, path, &load.is_legible};
  const std::string stat = read_memory_stat(files);
  static_cast<Footprint&>(load) = footprint_of(files, stat, is_pods_cgroup);
  load.path = path;
  load.charged_bytes = read_amount(files, hierarchy.row(Kind::kMemory), hierarchy.row(Kind::kMemory).use.file);
  load.quota = read_quota(files);
  load.cpu_pressure = read_pressure(files, "cpu.pressure", "some").value_or(std::nullopt);
  load.memory_pressure = read_pressure(files, "memory.pressure", "full").value_or(std::nullopt);
  if (hierarchy.is_v1()) {
    load.oom_kills = load.memory.refusals = files.counter(Controller::kMemory, "memory.oom_control", "oom_kill");
    return load;
  }
  load.memory_high = read_amount(files, hierarchy.row(Kind::kMemory), "memory.high");
  load.memory_min = files.limit(Kind::kMemoryMin).value_or(0);
  load.file_bytes = number_after(stat, "file");
  load.mapped_bytes = number_after(stat, "file_mapped").value_or(0);
  const std::string events = files.text(Controller::kMemory, "memory.events").value_or("");
  const std::uint64_t ooms = number_after(events, "oom").value_or(0);
  const std::uint64_t kills = number_after(events, "oom_kill").value_or(0);
  load.oom_kills = ooms == 0 ? kills : 0;
  // For the pods cgroup only local events count, because a container that hits its own limit is no fault of the node.
  const std::optional<std::string> local = files.text(Controller::kMemory, "memory.events.local");
  load.memory.refusals =
      local || is_pods_cgroup ? number_after(local.value_or(""), "oom").value_or(0) : std::max(ooms, kills);
  return load;
}

}  // namespace coreward
