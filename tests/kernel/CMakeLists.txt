add_unit_test(kernel fake_kernel kernel_test.cpp partition_test.cpp)
