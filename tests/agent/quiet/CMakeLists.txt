add_unit_test(quiet "service;fake_kernel" irqbalance_test.cpp masks_test.cpp partitions_test.cpp probe_test.cpp
  tuning_test.cpp)
