add_subdirectory(checks)
add_subdirectory(explain)
add_subdirectory(facts)
add_subdirectory(snapshot)
