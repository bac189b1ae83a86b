add_executable(nri_fuzzer nri_fuzzer.cpp)
target_link_libraries(nri_fuzzer PRIVATE agent test_support)
target_link_options(nri_fuzzer PRIVATE -fsanitize=fuzzer)
