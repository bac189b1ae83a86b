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
  std::map<std::string, std::int64_t> quotas;

  std::optional<CpuSet> cpus(const CgroupName& name) const override {
    const auto found = cpusets.find(name.path);
    return found == cpusets.end() ? std::nullopt : std::optional(found->second);
  }
  bool has_processes(const CgroupName& name) const override { return !exited.contains(name.path); }
  std::optional<std::int64_t> quota(const CgroupName& name) const override {
    return quotas.contains(name.path) ? std::optional(quotas.at(name.path)) : std::nullopt;
  }
  std::string quota_file(const CgroupName& name) const override { return name.path; }
  Result<void> set_cpus(const CgroupName& name, const CpuSet& cpus) override {
    cpusets[name.path] = cpus;
    return {};
  }
  Result<void> set_quota(const CgroupName& name, std::optional<std::int64_t> milli) override {
    quotas.erase(name.path);
    if (milli) quotas[name.path] = *milli;
    return {};
  }
  void finish() override {}
};

inline PlacerSettings placer_settings(const Machine& machine, const CgroupName& pods = {"/kubepods", ""}) {
  return {make_ground(machine, {cpus("0-1"), machine.online - cpus("0-1"), {}}, {}), {}, pods};
}

inline Sandbox sandbox_named(const std::string& name, std::int64_t milli, bool guaranteed = true) {
  const std::string parent = (guaranteed ? "/kubepods/pod" : "/kubepods/burstable/pod") + name;
  return {"sandbox-" + name, name, "default", name, {}, milli, parent, parent + "/pause"};
}

inline RuntimeContainer container_in(const Sandbox& pod, const std::string& name, std::int64_t milli) {
  return {pod.name + "-" + name, pod.id, name, false, milli, milli, "", "", pod.cgroup_parent + "/" + name, {}};
}

}  // namespace coreward
