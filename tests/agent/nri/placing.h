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

  Plan plan_of(const Placement& placement) const {
    ThreadCounts threads;
    for (const auto& [uid, sandbox] : placement.sandboxes) {
      if (const std::optional<std::size_t> count = cgroups.thread_count(sandbox.path)) threads[sandbox.path] = *count;
    }
    Plan plan;
    plan.parts = {Part::kContainers};
    plan_containers(plan, placement, threads);
    return plan;
  }

  // Puts the plan for the placer's report in place. tests/kernel shows that the enforcer does that.
  void audit() {
    for (const Desired& desired : plan_of(placer.take_report().state.value()).desired) {
      const std::string& cgroup = desired.resource.subject;
      if (desired.kind() == Kind::kCpus && cgroups.exists(cgroup)) cgroups.cpusets[cgroup] = desired.cpus();
      if (desired.kind() == Kind::kCpuQuota) cgroups.quotas.erase(cgroup);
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
