#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/nri/placer.h"
#include "support/support.h"

// Stand-ins that let tests, the fuzzer and benchmarks drive a Placer. The guests prove it against the real ones.
namespace coreward {

struct FakeCgroups {
  std::map<std::string, CpuSet> cpusets;  // those that exist
  std::set<std::string> exited;
  std::map<std::string, std::optional<std::size_t>> threads;  // of those that do not have just one
  std::map<std::string, std::int64_t> quotas;
  std::map<std::string, CpuSet> partitions;  // a cgroup's processes run there, whatever its cpuset is

  bool exists(const std::string& cgroup) const { return cpusets.contains(cgroup); }
  std::optional<std::size_t> thread_count(const std::string& cgroup) const {
    if (const auto found = threads.find(cgroup); found != threads.end()) return found->second;
    return exited.contains(cgroup) ? 0 : 1;
  }
  std::optional<std::int64_t> quota(const std::string& cgroup) const {
    return quotas.contains(cgroup) ? std::optional(quotas.at(cgroup)) : std::nullopt;
  }
  std::optional<CpuSet> effective_cpus(const std::string& cgroup) const {
    return partitions.contains(cgroup) ? std::optional(partitions.at(cgroup)) : std::nullopt;
  }
  std::optional<CpuSet> partitioned_cpus(const std::string& /*pods*/) const {
    CpuSet all;
    for (const auto& [cgroup, held] : partitions) all |= held;
    return all;
  }
  CgroupProbe probe() const {
    return {std::bind_front(&FakeCgroups::exists, this), std::bind_front(&FakeCgroups::thread_count, this),
            std::bind_front(&FakeCgroups::quota, this), std::bind_front(&FakeCgroups::effective_cpus, this),
            std::bind_front(&FakeCgroups::partitioned_cpus, this)};
  }
};

inline CgroupProbe no_cgroups() {
  static const FakeCgroups kNone;
  return kNone.probe();
}

inline PlacerSettings placer_settings(const Machine& machine, const CgroupName& pods = {"/kubepods", ""}) {
  return {make_placement_rules(machine, {cpus("0-1"), machine.online - cpus("0-1"), {}}, {}), {}, pods};
}

inline Sandbox sandbox_named(const std::string& name, std::int64_t milli, bool guaranteed = true) {
  const std::string parent = (guaranteed ? "/kubepods/pod" : "/kubepods/burstable/pod") + name;
  return {"sandbox-" + name, name, "default", name, {}, milli, parent, parent + "/pause"};
}

inline RuntimeContainer container_in(const Sandbox& pod, const std::string& name, std::int64_t milli) {
  return {pod.name + "-" + name, pod.id, name, false, milli, milli, "", "", pod.cgroup_parent + "/" + name, {}};
}

}  // namespace coreward
