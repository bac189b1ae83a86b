target_sources(agent PRIVATE explain.cpp)
