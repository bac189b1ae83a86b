add_layer(policy
  budget.cpp cgroup_name.cpp free_cpus.cpp host_cgroups.cpp make_plan.cpp node_plan.cpp numa_spread.cpp
  pick_topology.cpp picker.cpp pools.cpp quantity.cpp)
target_link_libraries(policy PUBLIC topology)
