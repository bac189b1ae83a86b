add_unit_test(service "service;fake_kernel" comeback_test.cpp service_test.cpp usage_test.cpp)
