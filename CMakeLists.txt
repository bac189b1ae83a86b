cmake_minimum_required(VERSION 3.21)
project(coreward VERSION 0.3.0 LANGUAGES CXX)

option(COREWARD_ISOLCPUS "Build coreward-isolcpus, which needs gRPC" ON)
option(COREWARD_SHARED_LIBRARIES "Link this system's shared libraries, as a distribution would" OFF)
option(COREWARD_WERROR "Treat warnings as errors" OFF)
option(COREWARD_SANITIZE "Build with ASan and UBSan" OFF)
option(COREWARD_UNIT_TESTS "Build the unit and command tests" OFF)
option(COREWARD_FUZZ "Build the libFuzzer targets, with clang" OFF)
option(COREWARD_VM_TESTS "Register the tests that boot a guest" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Its time goes to system calls, so the smaller program is the better one.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "")
endif()

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${COREWARD_WERROR}>:-Werror>)
# A distribution brings its own hardening flags.
if(NOT COREWARD_SHARED_LIBRARIES)
  add_compile_options(-fstack-protector-strong -fstack-clash-protection $<$<NOT:$<CONFIG:Debug>>:-D_FORTIFY_SOURCE=2>
    -ffunction-sections -fdata-sections)
endif()
if(COREWARD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
# GCC compiles a whole folder faster if it collects its garbage only above 1 GiB.
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-pipe --param=ggc-min-heapsize=1048576)
endif()

if(COREWARD_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

include(GNUInstallDirs)
include(cmake/Layer.cmake)
include(cmake/Libraries.cmake)
include(cmake/Program.cmake)
include(cmake/Unity.cmake)

add_subdirectory(topology)
add_subdirectory(policy)
add_subdirectory(cgroupfs)
add_subdirectory(agent)
add_subdirectory(packaging)

enable_testing()
add_subdirectory(tests)

compile_each_folder_as_one("${PROJECT_SOURCE_DIR}")
