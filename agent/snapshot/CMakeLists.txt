target_sources(agent PRIVATE snapshot.cpp tar_gz.cpp)
target_link_libraries(agent PRIVATE lib::zlib)
