target_sources(agent PRIVATE
  controller_offer.cpp facts.cpp host_cgroups.cpp interrupts.cpp numa_memory.cpp pod_tree.cpp tasks.cpp unit_limits.cpp
  unit_values.cpp)
