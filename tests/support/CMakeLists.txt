add_library(test_support STATIC support.cpp)
target_include_directories(test_support PUBLIC ..)
target_compile_definitions(test_support PRIVATE COREWARD_SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared")
target_link_libraries(test_support PUBLIC topology)
