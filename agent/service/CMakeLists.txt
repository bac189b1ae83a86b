target_sources(agent PRIVATE backoff.cpp inputs.cpp metrics.cpp reconciler.cpp reporter.cpp service.cpp)
