# The libraries, each as a target lib::NAME. They are linked in, so that one program runs on every system, unless
# COREWARD_SHARED_LIBRARIES asks for this system's shared ones. libsystemd is always the system's.

find_program(PROTOC protoc REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
find_package(utf8cpp REQUIRED)
add_library(lib::json INTERFACE IMPORTED)
target_link_libraries(lib::json INTERFACE nlohmann_json::nlohmann_json)

# import_library(NAME MODULES pkg-config-name... [ARCHIVES name...])
#
# ARCHIVES are those that a static link needs and the modules do not list. The cache variable COREWARD_ARCHIVE_name
# says where each archive is, and can be set to link another build of it.
function(import_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "MODULES;ARCHIVES")
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET ${library_MODULES})
  add_library(lib::${name} INTERFACE IMPORTED)
  if(COREWARD_SHARED_LIBRARIES OR name STREQUAL systemd)
    target_link_libraries(lib::${name} INTERFACE PkgConfig::${name})
    return()
  endif()
  set(names ${${name}_LIBRARIES} ${library_ARCHIVES})
  list(REMOVE_DUPLICATES names)
  list(REMOVE_ITEM names atomic m pthread rt)
  foreach(archive IN LISTS names)
    find_library(COREWARD_ARCHIVE_${archive} lib${archive}.a HINTS ${${name}_LIBRARY_DIRS} REQUIRED)
    list(APPEND archives "${COREWARD_ARCHIVE_${archive}}")
  endforeach()
  # A group, because gRPC's archives need each other in every order.
  list(JOIN archives , archives)
  target_link_libraries(lib::${name} INTERFACE "-Wl,--start-group,${archives},--end-group")
  target_include_directories(lib::${name} INTERFACE ${${name}_INCLUDE_DIRS})
endfunction()

# Debian has no archive of these three, so they are built from their headers.
foreach(name fmt spdlog toml)
  add_library(lib::${name} INTERFACE IMPORTED)
endforeach()
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
if(COREWARD_SHARED_LIBRARIES)
  target_link_libraries(lib::fmt INTERFACE fmt::fmt)
  target_link_libraries(lib::spdlog INTERFACE spdlog::spdlog)
  target_link_libraries(lib::toml INTERFACE PkgConfig::toml)
else()
  # FMT_HEADER_ONLY would compile all of fmt again in nearly every translation unit, at 5 s each.
  file(CONFIGURE OUTPUT fmt_from_headers.cpp CONTENT [[
#include <fmt/format-inl.h>
template fmt::detail::thousands_sep_result<char> fmt::detail::thousands_sep_impl<char>(locale_ref);
template char fmt::detail::decimal_point_impl<char>(locale_ref);
]])
  add_library(fmt_from_headers STATIC "${PROJECT_BINARY_DIR}/fmt_from_headers.cpp")
  target_link_libraries(lib::fmt INTERFACE fmt_from_headers)
  target_compile_definitions(lib::spdlog INTERFACE SPDLOG_FMT_EXTERNAL)
endif()

import_library(archive MODULES libarchive ARCHIVES z)
# libarchive.a also refers to nettle, libxml2 and liblzma, but only from the formats that this discards. The second
# option keeps the linker from loading what libsystemd needs, and from then taking that liblzma for one that we use.
target_link_options(lib::archive INTERFACE LINKER:--gc-sections,--allow-shlib-undefined)
import_library(cgroup MODULES libcgroup)
import_library(protobuf MODULES protobuf-lite)
import_library(systemd MODULES libsystemd)
import_library(yaml MODULES yaml-cpp)
if(COREWARD_ISOLCPUS)
  find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
  if(COREWARD_SHARED_LIBRARIES)
    import_library(grpc MODULES grpc++ protobuf)
  else()
    # The kubelet's socket has no TLS, so OpenSSL stays out. Newer distributions no longer ship this variant.
    import_library(grpc MODULES grpc++_unsecure protobuf ARCHIVES address_sorting cares upb z)
  endif()
endif()
