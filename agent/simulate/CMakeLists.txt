target_sources(agent PRIVATE manifest_keys.cpp manifests.cpp)
