add_compile_options(${optimize_for_speed})
add_layer(topology PUBLIC base)
add_subdirectory(base)
