add_unit_test(quiet "service;fake_kernel" masks_test.cpp probe_test.cpp tuning_test.cpp)
