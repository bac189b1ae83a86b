add_unit_test(config agent formats_test.cpp kubelet_test.cpp own_test.cpp)
