#pragma once

#include <map>
#include <string>

#include "simulation/simulated_service.h"

namespace coreward {

// A kubelet and a runtime with NRI, as far as they run Guaranteed pods of one container on the fake kernel.
class SimulatedRuntime {
 public:
  struct Pod {
    Sandbox sandbox;
    RuntimeContainer container;  // as the runtime would list it
    std::string cgroup;
    std::string container_cgroup;
    int pause = 0;
    int task = 0;
    bool predates_runtime = false;

    std::int64_t milli() const { return container.request_milli.value_or(0); }
  };

  SimulatedRuntime(FakeKernel& kernel, SimulatedService& service, CgroupDriver driver);

  // These two return false if it is refused.
  bool start_pod(std::int64_t milli);
  bool resize(Pod& pod, std::int64_t milli);
  void stop_pod(const std::string& uid);
  void set_up(bool is_up);

  std::string pods_cgroup() const { return has_units_ ? "/kubepods.slice" : "/kubepods"; }
  std::map<std::string, Pod> pods;  // by uid

 private:
  Placer* placer() { return service_.runtime_is_up && is_synchronized_ ? service_.placer() : nullptr; }
  void synchronize();
  void carry_out(const Assignments& assignments);
  void make_cgroup(const std::string& cgroup);
  int spawn_in(const std::string& cgroup);
  void set_cpus(const std::string& cgroup, const std::string& list);
  void set_quota(const std::string& cgroup, std::uint64_t milli);

  FakeKernel& kernel_;
  SimulatedService& service_;
  const bool has_units_;
  bool is_synchronized_ = false;
  int last_pod_ = 0;
};

}  // namespace coreward
