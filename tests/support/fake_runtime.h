#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/nri/placer.h"
#include "support/support.h"

// Stand-ins that let tests, the fuzzer and benchmarks drive a Placer. The guests prove it against the real ones.
namespace coreward {

struct FakeCgroups final : ContainerCgroups {
  std::map<std::string, CpuSet> cpusets;  // those that exist
  std::set<std::string> exited;
  std::map<std::string, std::optional<std::size_t>> threads;  // of those that do not have just one
  std::map<std::string, std::int64_t> quotas;
  std::size_t writes = 0;

  std::optional<CpuSet> cpus(const CgroupName& name) const override {
    const auto found = cpusets.find(name.path);
    return found == cpusets.end() ? std::nullopt : std::optional(found->second);
  }
  std::optional<std::size_t> thread_count(const CgroupName& name) const override {
    if (const auto found = threads.find(name.path); found != threads.end()) return found->second;
    return exited.contains(name.path) ? 0 : 1;
  }
  std::optional<std::int64_t> quota(const CgroupName& name) const override {
    return quotas.contains(name.path) ? std::optional(quotas.at(name.path)) : std::nullopt;
  }
  Result<void> check_legible(const CgroupName& /*name*/) const override { return {}; }
  std::string quota_file(const CgroupName& name) const override { return name.path; }
  Result<void> set_cpus(const CgroupName& name, const CpuSet& cpus) override {
    ++writes;
    cpusets[name.path] = cpus;
    return {};
  }
  Result<void> set_quota(const CgroupName& name, std::optional<std::int64_t> milli) override {
    ++writes;
    quotas.erase(name.path);
    if (milli) quotas[name.path] = *milli;
    return {};
  }
  void finish() override {}
};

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
