add_layer(policy
  allocate.cpp baseline.cpp budget.cpp cgroup_name.cpp free_cpus.cpp host_cgroups.cpp isolated.cpp ledger.cpp
  make_plan.cpp node_plan.cpp numa_spread.cpp pick_topology.cpp picker.cpp plan_in_force.cpp pod.cpp pod_spec.cpp
  pools.cpp quantity.cpp simulation.cpp static_policy.cpp)
target_link_libraries(policy PUBLIC topology)
