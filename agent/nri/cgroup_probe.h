#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cgroupfs/hierarchy.h"

namespace coreward {

// What the plugin asks the kernel about pods and containers, since a runtime may tell of an exit late or never.
class CgroupProbe {
 public:
  virtual ~CgroupProbe() = default;

  virtual bool exists(const std::string& cgroup) const = 0;
  // Those at and below it; 0 if it is gone, and nothing if that cannot be read.
  virtual std::optional<std::size_t> thread_count(const std::string& cgroup) const = 0;
  // In thousandths of a CPU; nothing for no limit.
  virtual std::optional<std::int64_t> quota(const std::string& cgroup) const = 0;
};

std::shared_ptr<CgroupProbe> make_cgroup_probe(Root root, Hierarchy hierarchy);

}  // namespace coreward
