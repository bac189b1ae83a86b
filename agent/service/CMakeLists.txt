target_sources(agent PRIVATE backoff.cpp inputs.cpp last_good.cpp metrics.cpp reconciler.cpp reporter.cpp service.cpp)
