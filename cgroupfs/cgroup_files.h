#pragma once

#include <optional>
#include <string>

#include "cgroupfs/hierarchy.h"
#include "topology/base/text.h"

namespace coreward {

inline constexpr const char* kEffectiveCpus = "cpuset.cpus.effective";

struct QuotaFile {
  const char* name;    // its first word is the quota, in microseconds
  const char* period;  // the file whose last word is the period
  const char* unlimited;
};

constexpr QuotaFile quota_file_for(CgroupVersion version) {
  return version == CgroupVersion::kV1 ? QuotaFile{"cpu.cfs_quota_us", "cpu.cfs_period_us", "-1"}
                                       : QuotaFile{"cpu.max", "cpu.max", "max"};
}

// One cgroup's files. What is absent or garbled is unknown.
struct CgroupFiles {
  const Root& root;
  const Hierarchy& hierarchy;
  std::string path;
  // Where given, it gets the error of a file that is there and cannot be read.
  Result<void>* read_status = nullptr;

  std::optional<std::string> text(Controller controller, const char* name) const {
    if (hierarchy.is_v1() && !hierarchy.has(controller)) return std::nullopt;
    const std::string file = hierarchy.folder(controller, path) + "/" + name;
    const Result<std::string> content = root.read(file);
    if (content) return std::string(trim(*content));
    if (read_status != nullptr && !cgroup_is_gone(content.error()))
      *read_status = system_failure("cannot read " + printable(file));
    return std::nullopt;
  }
  std::optional<CpuSet> cpuset(const char* name) const {
    const std::optional<std::string> list = text(Controller::kCpuset, name);
    const Result<CpuSet> cpus = CpuSet::parse(list.value_or(""));
    return cpus && !cpus->empty() ? std::optional(*cpus) : std::nullopt;
  }
  // What its parents leave of its cpuset.
  std::optional<CpuSet> effective_cpus() const {
    const std::optional<CpuSet> effective = cpuset(hierarchy.is_v1() ? "cpuset.effective_cpus" : kEffectiveCpus);
    return effective ? effective : cpuset("cpuset.cpus");
  }
  // v2: "member", "root" or "isolated", and after those two "invalid" with a reason if the kernel has refused it.
  std::optional<std::string> partition() const {
    return hierarchy.is_v1() ? std::nullopt : text(Controller::kCpuset, "cpuset.cpus.partition");
  }
  // A weight, or a limit that is not "max".
  std::optional<std::uint64_t> limit(Kind which) const {
    const KindRow& row = hierarchy.row(which);
    const Value value = row.parse(text(row.controller, row.file).value_or("")).value_or(kUnlimited);
    return value != Value(kUnlimited) ? std::optional(std::get<std::uint64_t>(value)) : std::nullopt;
  }
  // In microseconds.
  std::int64_t quota_period() const {
    return period_in(text(Controller::kCpu, quota_file_for(hierarchy.version()).period).value_or(""));
  }
  // In thousandths of a CPU; nothing for no limit.
  std::optional<std::int64_t> quota() const {
    const std::string line = text(Controller::kCpu, quota_file_for(hierarchy.version()).name).value_or("");
    const std::int64_t microseconds = parse_integer<std::uint32_t>(split(line, ' ').front()).value_or(0);
    if (microseconds == 0) return std::nullopt;
    // On v2 the period is in the line just read.
    return microseconds * 1000 / (hierarchy.is_v1() ? quota_period() : period_in(line));
  }
  // What to write for a quota of so many thousandths of a CPU.
  std::string quota_text(std::uint64_t milli) const {
    if (milli == kUnlimited) return quota_file_for(hierarchy.version()).unlimited;
    return std::to_string(milli * static_cast<std::uint64_t>(quota_period()) / 1000);
  }
  static std::int64_t period_in(std::string_view line) {
    return std::max(parse_integer<int>(split(line, ' ').back()).value_or(100'000), 1);
  }
  std::uint64_t counter(Controller controller, const char* name, std::string_view key) const {
    return number_after(text(controller, name).value_or(""), key).value_or(0);
  }
};

}  // namespace coreward
