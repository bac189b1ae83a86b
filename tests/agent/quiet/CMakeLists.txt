add_unit_test(quiet "node;fake_kernel" masks_test.cpp tuning_test.cpp)
