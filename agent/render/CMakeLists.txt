target_sources(agent PRIVATE kubelet_drop_in.cpp)
