add_unit_test(service service service_test.cpp)
