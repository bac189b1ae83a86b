add_unit_test(diagnose facts kubelet_unit_test.cpp)
