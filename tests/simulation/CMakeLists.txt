add_unit_test(simulation "service;fake_kernel"
  absence_test.cpp history.cpp runtime.cpp simulated_service.cpp simulation_test.cpp)
# The sanitizers make a history about thirty times as slow.
target_compile_definitions(simulation_test PRIVATE SIMULATED_HISTORIES=$<IF:$<CONFIG:Debug>,60,2000>)
