target_sources(agent PRIVATE apply.cpp kubelet_process.cpp memo.cpp node.cpp platform.cpp)
