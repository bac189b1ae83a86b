#include "simulation/runtime.h"

#include <fmt/core.h>

#include "support/support.h"

namespace coreward {

SimulatedRuntime::SimulatedRuntime(FakeKernel& kernel, SimulatedService& service, CgroupDriver driver)
    : kernel_(kernel), service_(service), has_units_(driver == CgroupDriver::kSystemd) {
  service_.on_plugin = [this] { synchronize(); };
}

void SimulatedRuntime::synchronize() {
  is_synchronized_ = service_.runtime_is_up;
  std::vector<Sandbox> sandboxes;
  std::vector<RuntimeContainer> containers;
  for (const auto& [uid, pod] : pods) {
    sandboxes.push_back(pod.sandbox);
    containers.push_back(pod.container);
  }
  if (placer() != nullptr) carry_out(placer()->synchronize(sandboxes, containers));
  service_.report();
}

void SimulatedRuntime::set_up(bool is_up) {
  service_.runtime_is_up = is_up;
  for (auto& [uid, pod] : pods) pod.predates_runtime = true;
  synchronize();
}

// A runtime does not tell when the kernel refuses an update.
void SimulatedRuntime::set_cpus(const std::string& cgroup, const std::string& list) {
  if (has_units_ && !kernel_.hierarchy().is_v1()) {
    must(kernel_.systemd().set_properties(file_name_of(cgroup), {{"AllowedCPUs", cpus(list)}}));
  } else {
    (void)kernel_.write_attribute(kernel_.hierarchy().path(Kind::kCpus, cgroup), list);
  }
}

void SimulatedRuntime::set_quota(const std::string& cgroup, std::uint64_t milli) {
  const bool is_lifted = milli == kUnlimited;
  if (has_units_) {
    must(kernel_.systemd().set_properties(file_name_of(cgroup),
                                          {{"CPUQuotaPerSecUSec", is_lifted ? milli : milli * 1000}}));
  } else {
    must(kernel_.write_attribute(kernel_.hierarchy().path(Kind::kCpuQuota, cgroup),
                                 is_lifted ? "-1" : std::to_string(milli * 100)));
  }
}

void SimulatedRuntime::carry_out(const Assignments& assignments) {
  for (const Assignment& assignment : assignments) {
    Pod& pod = pods.at(std::string(assignment.container_id));
    set_cpus(pod.container_cgroup, pod.container.cpus = assignment.cpus);
    if (!assignment.lifts_quota) continue;
    pod.container.quota_milli.reset();
    set_quota(pod.container_cgroup, kUnlimited);
  }
}

void SimulatedRuntime::make_cgroup(const std::string& cgroup) {
  const Hierarchy& hierarchy = kernel_.hierarchy();
  must(kernel_.create_cgroup(cgroup, hierarchy.controllers()));
  for (const Kind kind : {Kind::kMems, Kind::kCpus}) {
    const Result<std::string> inherited = kernel_.root().read(hierarchy.path(kind, parent_of(cgroup)));
    if (hierarchy.is_v1()) must(kernel_.write_attribute(hierarchy.path(kind, cgroup), trim(must(inherited))));
  }
  if (has_units_) kernel_.add_unit(cgroup);
}

int SimulatedRuntime::spawn_in(const std::string& cgroup) {
  const int task = kernel_.spawn();
  for (const std::string& folder : kernel_.hierarchy().folders(cgroup))
    must(kernel_.write_attribute(folder + "/cgroup.procs", std::to_string(task)));
  return task;
}

bool SimulatedRuntime::start_pod(std::int64_t milli) {
  const std::string uid = fmt::format("p{}", ++last_pod_);
  const std::string slice = fmt::format("kubepods-pod{}.slice", uid);
  const std::string cgroup = pods_cgroup() + (has_units_ ? "/" + slice : "/pod" + uid);
  const auto spelled = [&](const std::string& id) {
    return has_units_ ? fmt::format("{}:cri:{}", slice, id) : cgroup + "/" + id;
  };
  const auto path_of = [&](const std::string& id) {
    return has_units_ ? fmt::format("{}/cri-{}.scope", cgroup, id) : cgroup + "/" + id;
  };
  Pod& pod = pods[uid] = {
      .sandbox = {"s" + uid, uid, "default", uid, {}, milli, has_units_ ? slice : cgroup, spelled("s" + uid), milli},
      .container = {uid, "s" + uid, "app", false, milli, milli, "", "", spelled(uid), {}},
      .cgroup = cgroup,
      .container_cgroup = path_of(uid)};
  make_cgroup(cgroup);
  set_quota(cgroup, static_cast<std::uint64_t>(milli));
  make_cgroup(path_of("s" + uid));
  pod.pause = spawn_in(path_of("s" + uid));

  std::optional<Placer::Creation> creation;
  if (placer() != nullptr) {
    placer()->run_sandbox(pod.sandbox);
    Granted<Placer::Creation> granted = placer()->create(pod.sandbox, pod.container);
    if (!granted) {
      stop_pod(uid);
      return false;
    }
    creation = *std::move(granted);
  }
  make_cgroup(pod.container_cgroup);
  set_quota(pod.container_cgroup, static_cast<std::uint64_t>(milli));
  if (creation && creation->own) carry_out({*creation->own});
  if (creation) carry_out(creation->others);
  pod.task = spawn_in(pod.container_cgroup);
  pod.container.started = true;
  if (placer() != nullptr) placer()->start(pod.sandbox, pod.container);
  service_.report();
  return true;
}

bool SimulatedRuntime::resize(Pod& pod, std::int64_t milli) {
  RuntimeContainer wanted;
  wanted.request_milli = wanted.quota_milli = milli;
  const Granted<Assignments> granted = placer() != nullptr ? placer()->update(pod.container.id, wanted) : Assignments();
  if (granted) {
    // On v1 a container's quota cannot exceed its pod's, so the kubelet minds the order.
    const bool grows = milli > pod.milli();
    pod.container.request_milli = pod.container.quota_milli = milli;
    for (const std::string& cgroup :
         {grows ? pod.cgroup : pod.container_cgroup, grows ? pod.container_cgroup : pod.cgroup})
      set_quota(cgroup, static_cast<std::uint64_t>(milli));
    carry_out(*granted);
  }
  service_.report();
  return granted.has_value();
}

void SimulatedRuntime::stop_pod(const std::string& uid) {
  const Pod pod = pods.extract(uid).mapped();
  for (const int task : {pod.task, pod.pause}) kernel_.end_task(task);
  kernel_.remove_cgroup(pod.cgroup);
  if (placer() == nullptr) return;
  placer()->forget(pod.container.id);
  carry_out(placer()->pending());
  // containerd never reports the end of a pod that is older than its own last start.
  if (!pod.predates_runtime) placer()->stop_sandbox(pod.sandbox.id);
  service_.report();
}

}  // namespace coreward
