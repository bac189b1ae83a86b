if(COREWARD_VM_TESTS)
  add_subdirectory(vm)
endif()

if(COREWARD_UNIT_TESTS)
  find_package(GTest REQUIRED)
  add_subdirectory(support)

  # add_unit_test(NAME LIBRARY SOURCE...): one program of GoogleTest cases.
  function(add_unit_test name library)
    add_executable(${name}_test ${ARGN})
    target_link_libraries(${name}_test PRIVATE ${library} test_support)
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
