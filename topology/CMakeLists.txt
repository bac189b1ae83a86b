add_layer(topology PUBLIC base)
add_subdirectory(base)
