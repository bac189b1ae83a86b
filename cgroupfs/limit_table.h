#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cgroupfs/hierarchy.h"
#include "policy/attribute.h"

namespace coreward {

// All that differs between v1, v2 and systemd for one limit.
struct AttributeFile {
  Attribute limit;
  Controller controller;
  const char* name;
  const char* property;   // systemd's; null where systemd leaves the file alone
  const char* rival;      // a property that, while set, makes systemd ignore `property`
  const char* unlimited;  // how to write "no limit"
  std::uint64_t initial;  // a new cgroup's number
  std::uint64_t (*to_kernel)(std::uint64_t planned, std::uint64_t page_bytes);

  // A planned value as the file will read back, so that comparing the two never finds drift that is not there.
  AttributeValue in_kernel_units(const AttributeValue& planned, std::uint64_t page_bytes) const;
  std::optional<AttributeValue> parse(std::string_view text) const;
  std::string format(const AttributeValue& value) const;
  std::string path(const Hierarchy& hierarchy, std::string_view cgroup) const {
    return hierarchy.folder(controller, cgroup) + "/" + name;
  }
  bool is_set() const { return controller == Controller::kCpuset; }
};

const AttributeFile& file_for(CgroupVersion version, Attribute limit);
// The limit that a file of either version holds.
const AttributeFile* file_named(std::string_view name);

// A CPU quota is in no plan: only placement lifts one, and puts it back.
struct QuotaFile {
  const char* name;    // its first word is the quota
  const char* period;  // the file whose last word is the period
  const char* unlimited;
};

constexpr QuotaFile quota_file_for(CgroupVersion version) {
  return version == CgroupVersion::kV1 ? QuotaFile{"cpu.cfs_quota_us", "cpu.cfs_period_us", "-1"}
                                       : QuotaFile{"cpu.max", "cpu.max", "max"};
}

}  // namespace coreward
