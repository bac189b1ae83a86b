target_sources(agent PRIVATE facts.cpp host_cgroups.cpp interrupts.cpp pod_tree.cpp tasks.cpp unit_limits.cpp)
