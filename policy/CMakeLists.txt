add_layer(policy
  allocate.cpp budget.cpp cgroup_name.cpp free_cpus.cpp host_cgroups.cpp isolated.cpp ledger.cpp make_plan.cpp node_plan.cpp
  numa_spread.cpp pick_topology.cpp picker.cpp pod.cpp pools.cpp quantity.cpp simulation.cpp static_policy.cpp)
target_link_libraries(policy PUBLIC topology)
