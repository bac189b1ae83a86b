# Tests in QEMU guests. All have the label `vm`; the slow ones also have `full`.

function(add_image_fixture disk labels)
  add_test(NAME vm.image.${disk} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/image ${disk})
  set_tests_properties(vm.image.${disk} PROPERTIES
    FIXTURES_SETUP ${disk} LABELS "${labels}" SKIP_RETURN_CODE ${skipped} TIMEOUT 1800)
endfunction()

foreach(disk debian12 testing kubelet)
  add_image_fixture(${disk} vm)
endforeach()
foreach(disk debian13 fleet arm64 kubelet-1.29 helm control-plane)
  add_image_fixture(${disk} "vm;full")
endforeach()

# register_guest(NAME SYSTEM FIXTURES COMMAND...), by the caller's guest_KUBELET, guest_OLDEST_KUBELET and guest_FULL.
function(register_guest name system fixtures)
  set(options --system ${system} --timeout 1500)
  set(labels vm)
  # The tests with a kubelet take longest, and a higher cost starts them first.
  set(cost 1)
  if(guest_KUBELET)
    list(APPEND options --kubelet)
    list(APPEND fixtures kubelet)
    set(cost 2)
  elseif(guest_OLDEST_KUBELET)
    list(APPEND options --oldest-kubelet)
    list(APPEND fixtures kubelet-1.29)
    set(cost 2)
  endif()
  if(guest_FULL)
    list(APPEND labels full)
  endif()
  list(APPEND fixtures ${system})
  add_test(NAME vm.${name} COMMAND ${ARGN} ${options})
  # Longer than the harness's own deadlines, which explain themselves.
  set_tests_properties(vm.${name} PROPERTIES
    FIXTURES_REQUIRED "${fixtures}" LABELS "${labels}" COST ${cost} SKIP_RETURN_CODE ${skipped} TIMEOUT 1800)
endfunction()

# One boot, in which the Python modules that are listed after MODULES run. By default it is Debian 12 with runc.
function(add_guest_test name hierarchy driver)
  cmake_parse_arguments(PARSE_ARGV 3 guest "KUBELET;OLDEST_KUBELET;FULL" "SYSTEM;RUNTIME" "MODULES;OPTIONS;FIXTURES")
  string(JOIN . name ${name} ${guest_SYSTEM} ${hierarchy} ${driver} ${guest_RUNTIME})
  if(NOT guest_SYSTEM)
    set(guest_SYSTEM debian12)
  endif()
  if(guest_RUNTIME)
    list(APPEND guest_OPTIONS --runtime ${guest_RUNTIME})
  endif()
  if(test_kernel IN_LIST guest_MODULES)
    set(suite --in ${PROJECT_BINARY_DIR}/tests/kernel/kernel_test)
  endif()
  register_guest(${name} ${guest_SYSTEM} "${guest_FIXTURES}" ${CMAKE_CURRENT_SOURCE_DIR}/run --cgroup ${hierarchy}
    --driver ${driver} --program $<TARGET_FILE:coreward> ${suite} ${guest_OPTIONS} ${guest_MODULES})
endfunction()

set(enforcement test_kernel test_limits test_pinning test_writes test_revert)
add_guest_test(enforce v2 systemd MODULES ${enforcement} test_service)
add_guest_test(enforce v1 cgroupfs MODULES ${enforcement})
add_guest_test(enforce hybrid systemd FULL MODULES ${enforcement})
add_guest_test(enforce v2 cgroupfs FULL MODULES ${enforcement})
add_guest_test(enforce v1 systemd FULL MODULES ${enforcement} test_service)
add_guest_test(enforce hybrid cgroupfs FULL MODULES ${enforcement})
add_guest_test(enforce v2 systemd SYSTEM testing FULL MODULES ${enforcement})
add_guest_test(enforce v2 systemd SYSTEM arm64 FULL OPTIONS --program ${PROJECT_BINARY_DIR}/arm64/coreward
  MODULES test_revert)

add_guest_test(daemons v2 systemd FULL MODULES test_daemons)
add_guest_test(daemons v1 cgroupfs FULL MODULES test_daemons)
add_guest_test(daemons v2 systemd SYSTEM testing FULL MODULES test_daemons)

add_guest_test(service v1 cgroupfs FULL MODULES test_service)
add_guest_test(kills v2 systemd FULL MODULES test_kills)
add_guest_test(kills v1 cgroupfs FULL MODULES test_kills)

set(with_kubelet test_kubelet test_service_kubelet)
add_guest_test(kubelet v2 systemd KUBELET MODULES ${with_kubelet})
add_guest_test(kubelet v1 cgroupfs KUBELET FULL MODULES ${with_kubelet})
add_guest_test(kubelet v1 systemd KUBELET FULL MODULES ${with_kubelet})

set(protection KUBELET OPTIONS --cpus 1x2x1 --isolated none MODULES)
set(on_any_kernel test_protection.Floors test_protection.ProcessIds)
add_guest_test(greedy v2 systemd ${protection} test_protection.GreedyPod)
add_guest_test(protection v2 systemd FULL ${protection} ${on_any_kernel} test_protection.Layouts)
# On a current kernel the tests' short load may cause no fault even without a floor, so those that count them stay out.
add_guest_test(protection v2 systemd SYSTEM testing FULL ${protection} ${on_any_kernel})
add_guest_test(protection v1 cgroupfs FULL ${protection} test_protection.OnV1)

add_guest_test(render v2 systemd KUBELET FULL MODULES test_render)
add_guest_test(oldest-render v2 systemd OLDEST_KUBELET FULL MODULES test_render)
add_guest_test(oldest-kubelet v2 systemd OLDEST_KUBELET FULL MODULES test_kubelet.AfterApply test_placement)

set(tables ${PROJECT_SOURCE_DIR}/policy/kubelet)
set(rules FULL OPTIONS --isolated none --cpus 1x2x1 --in ${tables}/flag_table.cpp --in ${tables}/gate_table.cpp
  MODULES test_kubelet_rules.Settings test_kubelet_rules.Tables test_kubelet_rules.Host)
add_guest_test(rules v2 systemd KUBELET ${rules})
add_guest_test(oldest-rules v2 systemd OLDEST_KUBELET ${rules})
set(numa_limit FULL OPTIONS --isolated none --cpus 9x1x1 MODULES test_kubelet_rules.NineNumaNodes)
add_guest_test(numa-limit v2 systemd KUBELET ${numa_limit})
add_guest_test(oldest-numa-limit v2 systemd OLDEST_KUBELET ${numa_limit})

# Debian testing has containerd 2 and a current kernel, and its systemd has only cgroup v2.
# Debian 12's crun refuses the version of the OCI specification that its containerd writes.
add_guest_test(placement v2 systemd SYSTEM testing RUNTIME crun KUBELET MODULES test_placement)
add_guest_test(placement v2 systemd SYSTEM testing RUNTIME runc KUBELET FULL MODULES test_placement)
add_guest_test(placement v2 cgroupfs SYSTEM testing RUNTIME crun KUBELET FULL MODULES test_placement)
add_guest_test(placement v2 cgroupfs SYSTEM testing RUNTIME runc KUBELET FULL MODULES test_placement)
add_guest_test(placement v1 cgroupfs KUBELET MODULES test_placement)
add_guest_test(placement v1 systemd KUBELET FULL MODULES test_placement)
add_guest_test(recovery v2 systemd SYSTEM testing RUNTIME crun KUBELET FULL
  MODULES test_placement_recovery test_absence_reports)
add_guest_test(recovery v1 cgroupfs KUBELET FULL MODULES test_placement_recovery)
add_guest_test(handover v2 systemd KUBELET FULL MODULES test_handover)
add_guest_test(handover v2 systemd SYSTEM testing RUNTIME crun KUBELET FULL
  MODULES test_handover.Trouble test_handover.Comeback)
add_guest_test(crio v2 systemd SYSTEM testing FULL MODULES test_placement_crio)
add_guest_test(containerd v2 systemd SYSTEM testing RUNTIME crun KUBELET FULL MODULES test_placement_containerd)
add_guest_test(api v2 systemd KUBELET FULL MODULES test_placement_api)
add_guest_test(api v1 cgroupfs KUBELET FULL MODULES test_placement_api)

add_guest_test(away v2 systemd SYSTEM testing RUNTIME runc KUBELET MODULES test_guards.Away)
set(guards KUBELET FULL MODULES test_guards.Away test_guards.Changes)
add_guest_test(guards v2 systemd SYSTEM testing RUNTIME crun ${guards})
add_guest_test(guards v2 cgroupfs SYSTEM debian13 RUNTIME runc ${guards})
add_guest_test(guards v2 systemd ${guards})
add_guest_test(guards v1 cgroupfs ${guards})
foreach(system testing debian13)
  add_guest_test(guards-static v2 systemd SYSTEM ${system} RUNTIME crun KUBELET FULL OPTIONS --isolated none
    MODULES test_guards.UnderTheStaticPolicy)
endforeach()
add_guest_test(api v2 systemd SYSTEM testing RUNTIME crun KUBELET FULL MODULES test_placement_api)

set(quiet KUBELET OPTIONS --nics --isolated none MODULES)
add_guest_test(quiet v2 systemd SYSTEM testing RUNTIME crun ${quiet} test_quiet.UnderPlacement)
add_guest_test(quiet v2 systemd FULL ${quiet} test_quiet.UnderPlacement)
add_guest_test(quiet-static v2 systemd SYSTEM testing RUNTIME runc FULL ${quiet} test_quiet.UnderTheStaticPolicy)
add_guest_test(quiet-static v1 cgroupfs FULL ${quiet} test_quiet.UnderTheStaticPolicy)
add_guest_test(quiet-default v2 systemd FULL MODULES test_quiet_default)
add_guest_test(quiet-default v2 systemd SYSTEM testing FULL MODULES test_quiet_default)

add_guest_test(reboot v2 systemd KUBELET FULL MODULES test_placement_reboot)
add_guest_test(isolated v2 systemd KUBELET FULL OPTIONS --isolated 4-7 MODULES test_isolated)
add_guest_test(isolated v1 cgroupfs KUBELET FULL OPTIONS --isolated 4-7 MODULES test_isolated.Isolated)
add_guest_test(takeover v2 systemd KUBELET FULL MODULES test_takeover)
add_guest_test(locality v2 systemd KUBELET FULL OPTIONS --nics --isolated none MODULES test_locality)
add_guest_test(moves v1 cgroupfs KUBELET FULL OPTIONS --isolated none MODULES test_locality.Moves)
add_guest_test(migrate v2 systemd KUBELET FULL OPTIONS --isolated 2-7 MODULES test_migrate.ThereAndBack)
add_guest_test(migrate v1 cgroupfs KUBELET FULL OPTIONS --isolated none MODULES test_migrate.ThereAndBack)
add_guest_test(migrate-kubeadm v2 systemd KUBELET FULL OPTIONS --isolated none MODULES test_migrate.OnAKubeadmNode)
add_guest_test(migrate-oldest v2 systemd OLDEST_KUBELET FULL OPTIONS --isolated none
  MODULES test_migrate.WithTheOldestKubelet)
add_guest_test(migrate-faults v2 systemd KUBELET FULL OPTIONS --isolated none MODULES test_migrate.WhenItGoesWrong)

set(setup OPTIONS --isolated none MODULES)
add_guest_test(setup v2 systemd KUBELET ${setup} test_setup.OnceAndBack)
add_guest_test(setup-neighbours v2 systemd KUBELET FULL ${setup} test_setup.Neighbours)
add_guest_test(setup-faults v2 systemd KUBELET FULL ${setup} test_setup.WhenItGoesWrong)
add_guest_test(setup-reboot v2 systemd KUBELET FULL ${setup} test_setup.PowerCut)

add_guest_test(doctor v2 systemd KUBELET FULL OPTIONS --isolated none MODULES test_doctor.StockKubelet)
add_guest_test(doctor v1 cgroupfs KUBELET FULL OPTIONS --isolated none
  MODULES test_doctor.StockKubelet.test_faults_of_its_cgroups)
add_guest_test(kubelet-failure v2 systemd KUBELET FULL OPTIONS --isolated none MODULES test_kubelet_failure.FailedUnit)
set(explain KUBELET FULL OPTIONS --isolated none MODULES)
add_guest_test(explain-pods v2 systemd ${explain} test_explain_pods)
add_guest_test(explain-pods v1 systemd ${explain} test_explain_pods.Cgroups)
add_guest_test(explain-pods v2 systemd SYSTEM testing ${explain} test_explain_pods.RuntimeSettings
  test_explain_pods.Pods.test_under_placement)
add_guest_test(jitter v2 systemd KUBELET FULL MODULES test_doctor.IsolatedCpus)

add_guest_test(watch v2 systemd KUBELET FULL OPTIONS --nics MODULES test_watch)
add_guest_test(watch v1 cgroupfs FULL OPTIONS --nics MODULES test_watch.Watch)
add_guest_test(watch v2 systemd SYSTEM testing FULL OPTIONS --nics MODULES test_watch.Watch)
foreach(system debian12 testing)
  add_guest_test(boot-right v2 systemd SYSTEM ${system} FULL MODULES test_boot_arguments.Right
    OPTIONS --isolated managed_irq,domain,6-7 --append "nohz_full=6-N rcu_nocbs=4-7 irqaffinity=0-1 clocksource=tsc")
  add_guest_test(boot-wrong v2 systemd SYSTEM ${system} FULL MODULES test_boot_arguments.Wrong OPTIONS --isolated none
    --append "nohz_full=0,4-5 isolcpus=nohz,domain,6-7 isolcpus=2-9000 rcu_nocb=4-5 irqaffinity=0, 7 tsc=unstable")
endforeach()

add_guest_test(faults v2 systemd FULL MODULES test_faults.Faults)
add_guest_test(faults v1 cgroupfs FULL MODULES test_faults.Faults)
add_guest_test(unreadable v2 systemd FULL MODULES test_unreadable)
add_guest_test(unreadable v1 cgroupfs FULL MODULES test_unreadable)
add_guest_test(disabled v2 systemd FULL OPTIONS --append cgroup_disable=pids MODULES test_faults.DisabledController)

# Debian 13's kernel and systemd. With the cgroupfs driver, the program loads its libcgroup 3, as a packager's would.
set(libcgroup3 "${CMAKE_CURRENT_BINARY_DIR}/libcgroup3")
add_executable(coreward_libcgroup3 EXCLUDE_FROM_ALL ../../agent/main.cpp)
target_link_directories(coreward_libcgroup3 PRIVATE "${libcgroup3}/usr/lib/x86_64-linux-gnu")
target_link_libraries(coreward_libcgroup3 PRIVATE :libcgroup.so.3 commands)
# That library needs a newer glibc, which only the guest has.
target_link_options(coreward_libcgroup3 PRIVATE LINKER:--as-needed,--allow-shlib-undefined)
add_test(NAME vm.build.libcgroup3 COMMAND sh -ec [[ln -sfn "$("$0" debian13)/libcgroup3" "$1" && shift && exec "$@"]]
  ${CMAKE_CURRENT_SOURCE_DIR}/image ${libcgroup3} ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} -t coreward_libcgroup3)
set_tests_properties(vm.build.libcgroup3 PROPERTIES
  FIXTURES_SETUP libcgroup3 FIXTURES_REQUIRED debian13 LABELS "vm;full")
add_guest_test(enforce v2 systemd SYSTEM debian13 FULL MODULES ${enforcement})
add_guest_test(enforce v2 cgroupfs SYSTEM debian13 FULL FIXTURES libcgroup3
  OPTIONS --program $<TARGET_FILE:coreward_libcgroup3> MODULES ${enforcement})

add_subdirectory(package)

# Two guests, and a control plane beside them.
add_test(NAME vm.cluster COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cluster/up ${package_folder}/all
  python3 -B -m unittest --verbose --failfast test_cluster)
set_tests_properties(vm.cluster PROPERTIES FIXTURES_REQUIRED "packages;debian12;kubelet;helm;control-plane"
  LABELS "vm;full" PROCESSORS 2 SKIP_RETURN_CODE ${skipped} TIMEOUT 5400)
