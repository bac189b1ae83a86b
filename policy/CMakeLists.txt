add_layer(policy PUBLIC topology)
add_subdirectory(placement)
add_subdirectory(plan)
add_subdirectory(simulation)
