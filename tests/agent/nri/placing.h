#pragma once

#include <gmock/gmock.h>

#include "support/fake_runtime.h"

namespace coreward {

// A placer on 8 CPUs, of which 0-1 are reserved.
class Placing : public testing::Test {
 protected:
  Placing() { placer.synchronize({}, {}); }

  // Creates and starts it as a runtime would.
  RuntimeContainer run(const Sandbox& pod, const std::string& name, std::int64_t milli) {
    RuntimeContainer container = container_in(pod, name, milli);
    const Placer::Creation creation = placer.create(pod, container).value();
    others = creation.others;
    container.cpus = creation.own.value().cpus;
    if (creation.own->lifts_quota) container.quota_milli.reset();
    container.started = true;
    cgroups.cpusets[pod.cgroup_parent];
    cgroups.cpusets[container.cgroups_path] = cpus(container.cpus);
    placer.start(pod, container);
    audit();
    return container;
  }

  NodePlan plan_of(const Placement& placement) const {
    return plan_containers(placement, CgroupVersion::kV2,
                           [this](const std::string& cgroup) { return cgroups.thread_count(cgroup); });
  }

  // Puts the plan for the placer's report in place. tests/kernel shows that the enforcer does that.
  void audit() {
    for (const CgroupPlan& cgroup : plan_of(placer.take_report().state.value()).cgroups) {
      if (const WantedValue* want = cgroup.find(Attribute::kCpus); want != nullptr && cgroups.exists(cgroup.name.path))
        cgroups.cpusets[cgroup.name.path] = std::get<CpuSet>(want->value);
      if (cgroup.find(Attribute::kCpuQuota) != nullptr) cgroups.quotas.erase(cgroup.name.path);
    }
  }

  const Machine machine = regular_machine(1, 4, 2);
  const Sandbox web = sandbox_named("web", 100, false);
  const Sandbox fast = sandbox_named("fast", 2000);
  FakeCgroups cgroups;
  Placer placer{placer_settings(machine), cgroups.probe(), {}};
  Assignments others;
};

}  // namespace coreward
