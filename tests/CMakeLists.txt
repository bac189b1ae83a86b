if(COREWARD_VM_TESTS)
  add_subdirectory(vm)
endif()

find_package(benchmark QUIET)
if(COREWARD_UNIT_TESTS OR COREWARD_FUZZ OR benchmark_FOUND)
  add_subdirectory(support EXCLUDE_FROM_ALL)
endif()
if(benchmark_FOUND)
  add_subdirectory(bench)
endif()
if(COREWARD_FUZZ)
  add_subdirectory(fuzz)
endif()

if(COREWARD_UNIT_TESTS)
  find_package(GTest REQUIRED)


  # add_unit_test(NAME LIBRARY SOURCE...): one program of GoogleTest cases.
  function(add_unit_test name library)
    add_executable(${name}_test ${ARGN})
    target_link_libraries(${name}_test PRIVATE ${library} test_support GTest::gmock GTest::gtest_main)
    add_test(NAME unit.${name} COMMAND ${name}_test)
    set_tests_properties(unit.${name} PROPERTIES TIMEOUT 300)
  endfunction()

  add_subdirectory(topology)
  add_subdirectory(policy)
  add_subdirectory(cgroupfs)
  add_subdirectory(agent)
  add_subdirectory(cli)
  add_subdirectory(packaging)
endif()
