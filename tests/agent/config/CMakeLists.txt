add_unit_test(config cli formats_test.cpp kubelet_test.cpp own_test.cpp)
