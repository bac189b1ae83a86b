#include "policy/attribute.h"

#include <array>

#include "topology/base/text.h"

namespace coreward {
namespace {

std::uint64_t as_is(std::uint64_t number, std::uint64_t /*page_bytes*/) { return number; }
std::uint64_t as_weight(std::uint64_t shares, std::uint64_t /*page_bytes*/) { return weight_of_shares(shares); }
std::uint64_t whole_pages(std::uint64_t bytes, std::uint64_t page_bytes) { return bytes - bytes % page_bytes; }

// In the order of Attribute. On v1 the properties are those that the kubelet uses.
// A quota is kept in thousandths of a CPU, because its file's number means nothing without the period.
// clang-format off
constexpr auto kV1 = std::to_array<AttributeFile>({
    {Attribute::kCpus,      Controller::kCpuset, "cpuset.cpus",           nullptr,              nullptr,     "",         "",  0,          as_is},
    {Attribute::kMems,      Controller::kCpuset, "cpuset.mems",           nullptr,              nullptr,     "",         "",  0,          as_is},
    {Attribute::kCpuWeight, Controller::kCpu,    "cpu.shares",            "CPUShares",          "CPUWeight", "",         "",  1024,       as_is},
    {Attribute::kMemory,    Controller::kMemory, "memory.limit_in_bytes", "MemoryLimit",        "MemoryMax", "-1",       "",  kUnlimited, whole_pages},
    {Attribute::kPids,      Controller::kPids,   "pids.max",              "TasksMax",           nullptr,     "max",      "",  kUnlimited, as_is},
    {Attribute::kCpuQuota,  Controller::kCpu,    "cpu.cfs_quota_us",      "CPUQuotaPerSecUSec", nullptr,     "no limit", "m", kUnlimited, as_is},
});
constexpr auto kV2 = std::to_array<AttributeFile>({
    {Attribute::kCpus,      Controller::kCpuset, "cpuset.cpus", "AllowedCPUs",        nullptr, "",         "",  0,          as_is},
    {Attribute::kMems,      Controller::kCpuset, "cpuset.mems", "AllowedMemoryNodes", nullptr, "",         "",  0,          as_is},
    {Attribute::kCpuWeight, Controller::kCpu,    "cpu.weight",  "CPUWeight",          nullptr, "",         "",  100,        as_weight},
    {Attribute::kMemory,    Controller::kMemory, "memory.max",  "MemoryMax",          nullptr, "max",      "",  kUnlimited, whole_pages},
    {Attribute::kPids,      Controller::kPids,   "pids.max",    "TasksMax",           nullptr, "max",      "",  kUnlimited, as_is},
    {Attribute::kCpuQuota,  Controller::kCpu,    "cpu.max",     "CPUQuotaPerSecUSec", nullptr, "no limit", "m", kUnlimited, as_is},
});
// clang-format on

}  // namespace

AttributeValue AttributeFile::in_kernel_units(const AttributeValue& planned, std::uint64_t page_bytes) const {
  if (holds_cpu_list() || planned == AttributeValue(kUnlimited)) return planned;
  return to_kernel(std::get<std::uint64_t>(planned), page_bytes);
}

std::optional<AttributeValue> AttributeFile::parse(std::string_view text) const {
  // v1 prints "no memory limit" as the largest multiple of the page size below 2^63.
  constexpr std::uint64_t kAsGoodAsUnlimited = std::uint64_t{1} << 62;
  if (holds_cpu_list()) {
    const Result<CpuSet> set = CpuSet::parse(text);
    return set ? std::optional<AttributeValue>(*set) : std::nullopt;
  }
  if (text == "max" || text == "-1" || (!text.empty() && text == unlimited)) return kUnlimited;
  if (text.ends_with(suffix)) text.remove_suffix(std::string_view(suffix).size());
  const std::optional<std::uint64_t> number = parse_integer<std::uint64_t>(text);
  if (!number) return std::nullopt;
  return *number >= kAsGoodAsUnlimited ? kUnlimited : *number;
}

std::string AttributeFile::format(const AttributeValue& value) const {
  if (holds_cpu_list()) return std::get<CpuSet>(value).str();
  return value == AttributeValue(kUnlimited) ? unlimited : std::to_string(std::get<std::uint64_t>(value)) + suffix;
}

const AttributeFile& file_for(CgroupVersion version, Attribute attribute) {
  return (version == CgroupVersion::kV1 ? kV1 : kV2).at(static_cast<std::size_t>(attribute));
}

const AttributeFile* file_named(std::string_view name) {
  for (const auto* table : {&kV2, &kV1}) {
    for (const AttributeFile& file : *table) {
      if (file.name == name) return &file;
    }
  }
  return nullptr;
}

}  // namespace coreward
