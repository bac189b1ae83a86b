add_layer(cgroupfs
  container_cgroups.cpp container_files.cpp cpuset_move.cpp enforcer.cpp files.cpp hierarchy.cpp host_tasks.cpp
  libcgroup_driver.cpp limit_table.cpp lost_record.cpp observe.cpp record.cpp survey.cpp systemd_bus.cpp
  systemd_driver.cpp target.cpp v1_cpusets.cpp v1_upkeep.cpp)
target_link_libraries(cgroupfs
  PUBLIC policy
  PRIVATE nlohmann_json::nlohmann_json lib::cgroup lib::systemd)
