add_subdirectory(config)
add_subdirectory(service)
add_subdirectory(nri)
