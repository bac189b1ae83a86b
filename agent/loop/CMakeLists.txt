target_sources(agent PRIVATE event_loop.cpp hotplug.cpp watcher.cpp)
target_link_libraries(agent PRIVATE lib::systemd)
