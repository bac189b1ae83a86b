target_sources(agent PRIVATE apply.cpp cpu_manager_state.cpp memo.cpp node.cpp platform.cpp)
target_sources(agent PRIVATE memory_manager_state.cpp)
