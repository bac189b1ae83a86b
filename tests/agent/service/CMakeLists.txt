add_unit_test(service "service;fake_kernel" service_test.cpp usage_test.cpp)
