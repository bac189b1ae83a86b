# The packages, installed in a guest that has no other coreward.

add_test(NAME vm.package.next COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-next ${package_folder})
set_tests_properties(vm.package.next PROPERTIES FIXTURES_SETUP next FIXTURES_REQUIRED packages LABELS "vm;full")

function(add_package_test scenario system hierarchy)
  cmake_parse_arguments(PARSE_ARGV 3 guest "KUBELET;FULL" "" "")
  register_guest(package.${scenario}.${system}.${hierarchy} ${system} packages
    ${CMAKE_CURRENT_SOURCE_DIR}/run ${package_folder} ${scenario} --cgroup ${hierarchy})
endfunction()

add_package_test(use testing v2 KUBELET)
add_package_test(use debian13 v2 KUBELET FULL)
add_package_test(use debian12 v2 KUBELET FULL)
add_package_test(boot debian12 v1 KUBELET FULL)
add_package_test(boot debian12 v2 KUBELET FULL)
add_package_test(removal debian12 v1 KUBELET FULL)
add_package_test(removal debian12 v2 KUBELET FULL)
add_package_test(tutorial debian12 v2 KUBELET FULL)
add_package_test(monitoring fleet v2 KUBELET FULL)
add_package_test(rollout fleet v2 FULL)
add_package_test(lifecycle debian12 v1 FULL)
add_package_test(lifecycle debian12 v2 FULL)
set_property(TEST vm.package.lifecycle.debian12.v1 vm.package.lifecycle.debian12.v2
  APPEND PROPERTY FIXTURES_REQUIRED next)

function(add_upgrade_test version commit)
  add_test(NAME vm.package.released-${version}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-released ${package_folder}/released ${commit})
  set_tests_properties(vm.package.released-${version} PROPERTIES FIXTURES_SETUP released-${version}
    FIXTURES_REQUIRED packages LABELS "vm;full" PROCESSORS 2 SKIP_RETURN_CODE ${skipped} TIMEOUT 2400)
  add_package_test(upgrade-${version} debian12 v2 KUBELET FULL)
  set_property(TEST vm.package.upgrade-${version}.debian12.v2 APPEND PROPERTY FIXTURES_REQUIRED released-${version})
endfunction()

add_upgrade_test(0.1 7e713b0)
add_upgrade_test(0.2 8935dbb)
