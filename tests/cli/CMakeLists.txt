# The read-only commands, run as a user runs them, on captures. Those that write are tested in guests.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" test_*.py)
list(TRANSFORM modules REPLACE "^test_(.*)\\.py$" "\\1")
foreach(module IN LISTS modules)
  add_test(NAME cli.${module} COMMAND Python3::Interpreter -B -m unittest --verbose test_${module}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  # A sanitizer's own exit status is 1, which here means drift.
  set_tests_properties(cli.${module} PROPERTIES TIMEOUT 600
    ENVIRONMENT "COREWARD=$<TARGET_FILE:coreward>;ASAN_OPTIONS=exitcode=99;UBSAN_OPTIONS=exitcode=99")
endforeach()
# Under the sanitizers these take three minutes. Without --full they run only on the program that is shipped.
set_tests_properties(cli.doctor cli.limits cli.quiet cli.render_property cli.simulate cli.topology
  PROPERTIES LABELS full)
