target_sources(agent PRIVATE
  cgroup_checks.cpp doctor.cpp drift_checks.cpp driver_checks.cpp fixes.cpp intruder_checks.cpp
  kubelet_state_checks.cpp load_checks.cpp memory_manager_checks.cpp pool_checks.cpp)
