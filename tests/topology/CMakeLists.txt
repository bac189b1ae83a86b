add_unit_test(topology topology topology_test.cpp)
