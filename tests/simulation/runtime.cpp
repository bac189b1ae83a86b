#include "simulation/runtime.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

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
    for (const Container& container : pod.containers) containers.push_back(container.listed);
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
bool SimulatedRuntime::set_cpus(const std::string& cgroup, const std::string& list) {
  if (!has_units_ || kernel_.hierarchy().is_v1())
    return kernel_.write_attribute(kernel_.hierarchy().path(Kind::kCpus, cgroup), list).has_value();
  must(kernel_.systemd().set_properties(file_name_of(cgroup), {{"AllowedCPUs", cpus(list)}}));
  return true;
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
    const std::string id(assignment.container_id);
    std::vector<Container>& containers = pods.at(id.substr(0, id.find('s'))).containers;
    Container& container = id.ends_with('s') ? containers.front() : containers.back();
    if (set_cpus(container.cgroup, assignment.cpus)) container.listed.cpus = assignment.cpus;
    if (!assignment.lifts_quota) continue;
    container.listed.quota_milli.reset();
    set_quota(container.cgroup, kUnlimited);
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

std::string SimulatedRuntime::child_of(const std::string& cgroup, const std::string& name) const {
  const std::string parent = file_name_of(cgroup);
  return has_units_ ? fmt::format("{}/{}-{}.slice", cgroup, parent.substr(0, parent.find('.')), name)
                    : cgroup + "/" + name;
}

SimulatedRuntime::Container SimulatedRuntime::container_in(const Pod& pod, const std::string& id) const {
  Container container{{}, has_units_ ? fmt::format("{}/cri-{}.scope", pod.cgroup, id) : pod.cgroup + "/" + id};
  container.listed.id = id;
  container.listed.name = id.ends_with('s') ? "sidecar" : "app";
  container.listed.sandbox_id = pod.sandbox.id;
  container.listed.cgroups_path =
      has_units_ ? fmt::format("{}:cri:{}", file_name_of(pod.cgroup), id) : container.cgroup;
  return container;
}

bool SimulatedRuntime::start_pod(std::int64_t milli, Shape shape) {
  if (last_pod_ == 0) {
    for (const char* qos : {"burstable", "besteffort"}) make_cgroup(child_of(pods_cgroup(), qos));
  }
  const std::string uid = fmt::format("p{}", ++last_pod_);
  const std::string cgroup =
      child_of(shape == Shape::kBurstable ? child_of(pods_cgroup(), "burstable") : pods_cgroup(), "pod" + uid);
  const std::int64_t total = milli + (shape == Shape::kWithSidecar ? kSidecarMilli : 0);
  Pod& pod =
      pods[uid] = {shape,
                   {"s" + uid, uid, "default", uid, {}, total, has_units_ ? file_name_of(cgroup) : cgroup, "", total},
                   cgroup};
  const Container pause = container_in(pod, pod.sandbox.id);
  pod.sandbox.cgroups_path = pause.listed.cgroups_path;
  make_cgroup(cgroup);
  set_quota(cgroup, static_cast<std::uint64_t>(total));
  make_cgroup(pause.cgroup);
  pod.pause = spawn_in(pause.cgroup);
  if (placer() != nullptr) placer()->run_sandbox(pod.sandbox);

  const bool has_started = (shape != Shape::kWithSidecar || start_container(pod, uid + "s", kSidecarMilli)) &&
                           start_container(pod, uid, milli);
  if (!has_started) stop_pod(uid);
  service_.report();
  return has_started;
}

bool SimulatedRuntime::start_container(Pod& pod, const std::string& id, std::int64_t milli) {
  Container made = container_in(pod, id);
  made.listed.request_milli = made.listed.quota_milli = milli;
  const Granted<Placer::Creation> creation =
      placer() != nullptr ? placer()->create(pod.sandbox, made.listed) : Placer::Creation();
  if (!creation) return false;
  Container& container = pod.containers.emplace_back(std::move(made));
  carry_out(creation->others);
  make_cgroup(container.cgroup);
  set_quota(container.cgroup, static_cast<std::uint64_t>(milli));
  if (creation->own) {
    carry_out({*creation->own});
    EXPECT_EQ(container.listed.cpus, creation->own->cpus) << "the kernel refused " << id << " its cpuset, so it failed";
  }
  container.task = spawn_in(container.cgroup);
  container.listed.started = true;
  if (placer() != nullptr) placer()->start(pod.sandbox, container.listed);
  return true;
}

bool SimulatedRuntime::resize(Pod& pod, std::int64_t milli) {
  Container& app = pod.containers.back();
  RuntimeContainer wanted;
  wanted.request_milli = wanted.quota_milli = milli;
  const Granted<Assignments> granted = placer() != nullptr ? placer()->update(app.listed.id, wanted) : Assignments();
  if (granted) {
    // On v1 a container's quota cannot exceed its pod's, so the kubelet minds the order.
    const bool grows = milli > app.milli();
    app.listed.request_milli = app.listed.quota_milli = milli;
    if (grows) set_quota(pod.cgroup, static_cast<std::uint64_t>(pod.milli()));
    set_quota(app.cgroup, static_cast<std::uint64_t>(milli));
    set_quota(pod.cgroup, static_cast<std::uint64_t>(pod.milli()));
    carry_out(*granted);
  }
  service_.report();
  return granted.has_value();
}

void SimulatedRuntime::stop_pod(const std::string& uid) {
  const Pod pod = pods.extract(uid).mapped();
  for (const Container& container : pod.containers) kernel_.end_task(container.task);
  kernel_.end_task(pod.pause);
  kernel_.remove_cgroup(pod.cgroup);
  if (placer() == nullptr) return;
  for (const Container& container : pod.containers) placer()->forget(container.listed.id);
  carry_out(placer()->pending());
  // containerd never reports the end of a pod that is older than its own last start.
  if (!pod.predates_runtime) placer()->stop_sandbox(pod.sandbox.id);
  service_.report();
}

}  // namespace coreward
