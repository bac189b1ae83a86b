add_unit_test(cgroupfs cgroupfs cgroupfs_test.cpp)
