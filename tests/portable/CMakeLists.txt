# The programs and packages that are shipped, as far as they can be tested without a guest.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_test(NAME portable.glibc-2.34 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command-tests glibc-2.34 ${PROJECT_BINARY_DIR})
add_test(NAME portable.arm64 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command-tests arm64 ${PROJECT_BINARY_DIR})
set_tests_properties(portable.glibc-2.34 portable.arm64 PROPERTIES SKIP_RETURN_CODE ${skipped} TIMEOUT 1200)
# It starts among the guests, or it would run alone at the end.
set_tests_properties(portable.glibc-2.34 PROPERTIES COST 1)
# With the build that it needs, it takes up to a quarter of an hour.
set_tests_properties(portable.arm64 PROPERTIES COST 4 LABELS full)

add_test(NAME portable.pack COMMAND ${PROJECT_SOURCE_DIR}/tests/vm/package/make-fixture ${package_folder})
add_test(NAME portable.lint COMMAND ${PROJECT_SOURCE_DIR}/packaging/lint ${package_folder}/all)
set_tests_properties(portable.pack PROPERTIES FIXTURES_SETUP packages COST 3)
foreach(module packages sources)
  add_test(NAME portable.${module} COMMAND Python3::Interpreter -B -m unittest --verbose test_${module}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endforeach()
set_tests_properties(portable.lint portable.packages portable.sources PROPERTIES
  FIXTURES_REQUIRED packages ENVIRONMENT "COREWARD_PACKAGES=${package_folder}/all")
set_tests_properties(portable.sources PROPERTIES LABELS full PROCESSORS 2 TIMEOUT 2400)
