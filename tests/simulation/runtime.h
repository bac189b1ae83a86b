#pragma once

#include <map>
#include <string>
#include <vector>

#include "simulation/simulated_service.h"

namespace coreward {

// A kubelet and a runtime with NRI, as far as they run pods on the fake kernel.
class SimulatedRuntime {
 public:
  enum class Shape { kGuaranteed, kWithSidecar, kBurstable };
  static constexpr std::int64_t kSidecarMilli = 100;

  struct Container {
    RuntimeContainer listed;  // as the runtime would list it
    std::string cgroup;
    int task = 0;

    std::int64_t milli() const { return listed.request_milli.value_or(0); }
  };
  struct Pod {
    Shape shape = Shape::kGuaranteed;
    Sandbox sandbox;
    std::string cgroup;
    std::vector<Container> containers{};  // the app, whose id is the pod's uid, is the last
    int pause = 0;
    bool predates_runtime = false;

    const Container& app() const { return containers.back(); }
    std::int64_t milli() const { return app().milli() + (shape == Shape::kWithSidecar ? kSidecarMilli : 0); }
  };

  SimulatedRuntime(FakeKernel& kernel, SimulatedService& service, CgroupDriver driver);

  // These two return false if it is refused.
  bool start_pod(std::int64_t milli, Shape shape = Shape::kGuaranteed);
  bool resize(Pod& pod, std::int64_t milli);
  void stop_pod(const std::string& uid);
  void set_up(bool is_up);

  std::string pods_cgroup() const { return has_units_ ? "/kubepods.slice" : "/kubepods"; }
  std::map<std::string, Pod> pods;  // by uid

 private:
  Placer* placer() { return service_.runtime_is_up && is_synchronized_ ? service_.placer() : nullptr; }
  std::string child_of(const std::string& cgroup, const std::string& name) const;
  Container container_in(const Pod& pod, const std::string& id) const;
  bool start_container(Pod& pod, const std::string& id, std::int64_t milli);
  void synchronize();
  void carry_out(const Assignments& assignments);
  void make_cgroup(const std::string& cgroup);
  int spawn_in(const std::string& cgroup);
  bool set_cpus(const std::string& cgroup, const std::string& list);
  void set_quota(const std::string& cgroup, std::uint64_t milli);

  FakeKernel& kernel_;
  SimulatedService& service_;
  const bool has_units_;
  bool is_synchronized_ = false;
  int last_pod_ = 0;
};

}  // namespace coreward
