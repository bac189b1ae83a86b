add_library(test_support STATIC support.cpp)
# Tests may look into any layer.
target_include_directories(test_support PUBLIC .. "${PROJECT_SOURCE_DIR}")
target_compile_definitions(test_support PRIVATE COREWARD_SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared")
target_link_libraries(test_support PUBLIC topology)

add_library(fake_kernel STATIC fake_kernel.cpp fake_masks.cpp fake_partitions.cpp)
target_link_libraries(fake_kernel PUBLIC cgroupfs test_support)
