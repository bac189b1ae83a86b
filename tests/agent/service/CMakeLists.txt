add_unit_test(service agent service_test.cpp)
