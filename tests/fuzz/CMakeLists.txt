add_library(fuzz_targets STATIC targets.cpp)
target_link_libraries(fuzz_targets PUBLIC commands test_support PRIVATE nri_messages)

if(COREWARD_FUZZ)
  add_executable(fuzzer fuzzer.cpp)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  # Without libFuzzer it is only compiled and linted.
  add_library(fuzzer OBJECT fuzzer.cpp)
  add_unit_test(fuzz fuzz_targets seeded_test.cpp)
endif()
target_link_libraries(fuzzer PRIVATE fuzz_targets)
