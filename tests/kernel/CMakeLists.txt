add_unit_test(kernel fake_kernel kernel_test.cpp simulation_test.cpp)
# The sanitizers make a history about fifty times as slow.
target_compile_definitions(kernel_test PRIVATE SIMULATED_HISTORIES=$<IF:$<CONFIG:Debug>,40,10000>)
