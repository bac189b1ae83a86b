target_sources(agent PRIVATE
  backoff.cpp event_loop.cpp hotplug.cpp inputs.cpp metrics.cpp reconciler.cpp reporter.cpp service.cpp watcher.cpp)
target_link_libraries(agent PRIVATE PkgConfig::systemd)
