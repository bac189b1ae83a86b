# Tests in QEMU guests. All have the label `vm`; the slow ones also have `full`.

set(skipped 77)

foreach(disk system newer kubelet)
  add_test(NAME vm.image.${disk} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/image ${disk})
  set_tests_properties(vm.image.${disk} PROPERTIES
    FIXTURES_SETUP vm_${disk}_disk LABELS vm SKIP_RETURN_CODE ${skipped} TIMEOUT 1800)
endforeach()

set_tests_properties(vm.image.newer PROPERTIES LABELS "vm;full")

# One boot, in which the Python modules that are listed after MODULES run.
function(add_guest_test name hierarchy driver)
  cmake_parse_arguments(PARSE_ARGV 3 guest "KUBELET;FULL" "" "MODULES;OPTIONS")
  set(test vm.${name}.${hierarchy}.${driver})
  set(options --cgroup ${hierarchy} --driver ${driver} --program $<TARGET_FILE:coreward> --timeout 1500 ${guest_OPTIONS})
  set(disks vm_system_disk)
  set(labels vm)
  if(guest_KUBELET)
    list(APPEND options --kubelet)
    list(APPEND disks vm_kubelet_disk)
  endif()
  if(guest_FULL)
    list(APPEND labels full)
  endif()
  add_test(NAME ${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${options} ${guest_MODULES})
  # Longer than the harness's own deadlines, which explain themselves.
  set_tests_properties(${test} PROPERTIES
    FIXTURES_REQUIRED "${disks}" LABELS "${labels}" SKIP_RETURN_CODE ${skipped} TIMEOUT 1800)
endfunction()

set(enforcement test_limits test_pinning test_writes test_revert)
add_guest_test(enforce v2 systemd MODULES ${enforcement})
add_guest_test(enforce v1 cgroupfs MODULES ${enforcement})
add_guest_test(enforce hybrid systemd MODULES ${enforcement})
add_guest_test(enforce v2 cgroupfs FULL MODULES ${enforcement})
add_guest_test(enforce v1 systemd FULL MODULES ${enforcement})
add_guest_test(enforce hybrid cgroupfs FULL MODULES ${enforcement})

add_guest_test(service v2 systemd MODULES test_service)
add_guest_test(service v1 cgroupfs FULL MODULES test_service)
add_guest_test(service v1 systemd FULL MODULES test_service)
add_guest_test(kills v2 systemd FULL MODULES test_kills)
add_guest_test(kills v1 cgroupfs FULL MODULES test_kills)

set(with_kubelet test_kubelet test_service_kubelet)
add_guest_test(kubelet v2 systemd KUBELET MODULES ${with_kubelet})
add_guest_test(kubelet v1 cgroupfs KUBELET FULL MODULES ${with_kubelet})
add_guest_test(kubelet v1 systemd KUBELET FULL MODULES ${with_kubelet})

add_guest_test(placement v2 systemd KUBELET MODULES test_placement)
add_guest_test(placement v1 cgroupfs KUBELET FULL MODULES test_placement)
add_guest_test(recovery v2 systemd KUBELET FULL MODULES test_placement_recovery)
add_guest_test(recovery v1 cgroupfs KUBELET FULL MODULES test_placement_recovery)
add_guest_test(api v2 systemd KUBELET FULL MODULES test_placement_api)
add_guest_test(api v1 cgroupfs KUBELET FULL MODULES test_placement_api)

add_guest_test(reboot v2 systemd KUBELET FULL MODULES test_placement_reboot)
add_guest_test(isolated v2 systemd KUBELET FULL OPTIONS --isolated 4-7 MODULES test_isolated)
add_guest_test(isolated v1 cgroupfs KUBELET FULL OPTIONS --isolated 4-7 MODULES test_isolated.Isolated)
add_guest_test(takeover v2 systemd KUBELET FULL MODULES test_takeover)
add_guest_test(takeover v1 cgroupfs KUBELET FULL MODULES test_takeover.FromTheStaticPolicy)

add_guest_test(doctor v2 systemd KUBELET FULL OPTIONS --isolated none MODULES test_doctor.StockKubelet)
add_guest_test(doctor v1 cgroupfs KUBELET FULL OPTIONS --isolated none
  MODULES test_doctor.StockKubelet.test_faults_of_its_cgroups)
add_guest_test(jitter v2 systemd KUBELET FULL MODULES test_doctor.IsolatedCpus)

add_guest_test(faults v2 systemd FULL MODULES test_faults.Faults)
add_guest_test(faults v1 cgroupfs FULL MODULES test_faults.Faults)
add_guest_test(disabled v2 systemd FULL OPTIONS --append cgroup_disable=pids MODULES test_faults.DisabledController)

# Debian 13's kernel and systemd. With the cgroupfs driver, the program is built against its libcgroup 3 as well.
set(libcgroup3 "${CMAKE_CURRENT_BINARY_DIR}/libcgroup3")
add_executable(coreward_libcgroup3 EXCLUDE_FROM_ALL ../../agent/main.cpp ../../cgroupfs/libcgroup_driver.cpp)
target_include_directories(coreward_libcgroup3 SYSTEM PRIVATE "${libcgroup3}/usr/include")
target_link_directories(coreward_libcgroup3 PRIVATE "${libcgroup3}/usr/lib/x86_64-linux-gnu")
target_link_libraries(coreward_libcgroup3 PRIVATE :libcgroup.so.3 agent)
# That library needs a newer glibc, which only the guest has.
target_link_options(coreward_libcgroup3 PRIVATE LINKER:--as-needed,--allow-shlib-undefined)
add_test(NAME vm.build.libcgroup3 COMMAND sh -ec [[ln -sfn "$("$0" newer)/libcgroup3" "$1" && shift && exec "$@"]]
  ${CMAKE_CURRENT_SOURCE_DIR}/image ${libcgroup3} ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} -t coreward_libcgroup3)
set_tests_properties(vm.build.libcgroup3 PROPERTIES
  FIXTURES_SETUP libcgroup3 FIXTURES_REQUIRED vm_newer_disk LABELS "vm;full")
add_guest_test(newer v2 systemd FULL OPTIONS --system newer MODULES ${enforcement})
add_guest_test(newer v2 cgroupfs FULL OPTIONS --system newer --program $<TARGET_FILE:coreward_libcgroup3>
  MODULES ${enforcement})
set_property(TEST vm.newer.v2.systemd vm.newer.v2.cgroupfs APPEND PROPERTY FIXTURES_REQUIRED libcgroup3)

add_subdirectory(package)
