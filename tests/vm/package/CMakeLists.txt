# The DEB and the RPM, installed in a guest that has no other coreward.

set(fixture_folder "${CMAKE_CURRENT_BINARY_DIR}/packages")
add_test(NAME vm.package.build COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-fixture ${fixture_folder})
set_tests_properties(vm.package.build PROPERTIES FIXTURES_SETUP packages LABELS "vm;full" RUN_SERIAL ON TIMEOUT 2400)

foreach(hierarchy v1 v2)
  set(run ${CMAKE_CURRENT_SOURCE_DIR}/run ${fixture_folder})
  add_test(NAME vm.package.boot.${hierarchy} COMMAND ${run} boot --cgroup ${hierarchy} --kubelet)
  add_test(NAME vm.package.lifecycle.${hierarchy} COMMAND ${run} lifecycle --cgroup ${hierarchy})
  set_tests_properties(vm.package.boot.${hierarchy} vm.package.lifecycle.${hierarchy} PROPERTIES
    FIXTURES_REQUIRED "packages;vm_system_disk" LABELS "vm;full" SKIP_RETURN_CODE ${skipped} TIMEOUT 1200)
  set_property(TEST vm.package.boot.${hierarchy} APPEND PROPERTY FIXTURES_REQUIRED vm_kubelet_disk)
endforeach()
