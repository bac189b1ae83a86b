target_sources(agent PRIVATE
  cpu_manager_state.cpp facts.cpp host_cgroups.cpp interrupts.cpp pod_tree.cpp tasks.cpp)
