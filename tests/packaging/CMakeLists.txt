# The man pages, the completion and the default configuration, held against the program's read-only commands.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME packaging.files COMMAND Python3::Interpreter -B -m unittest --verbose test_files
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(packaging.files PROPERTIES TIMEOUT 120 ENVIRONMENT "COREWARD=$<TARGET_FILE:coreward>")

# Debian's own Python, since it has the YAML module that ./dev installs. The first run downloads Helm.
add_test(NAME packaging.chart COMMAND /usr/bin/python3 -B -m unittest --verbose test_chart
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(packaging.chart PROPERTIES TIMEOUT 600 ENVIRONMENT "COREWARD=$<TARGET_FILE:coreward>")
