add_subdirectory(config)
add_subdirectory(quiet)
add_subdirectory(service)
add_subdirectory(nri)
