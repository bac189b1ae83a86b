target_sources(agent PRIVATE manifests.cpp)
