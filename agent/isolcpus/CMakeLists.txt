# A program of its own, so that gRPC stays out of the boot path.
set(generated "${PROJECT_BINARY_DIR}/generated")
foreach(api device_plugin pod_resources)
  set(stem "${generated}/${api}")
  add_custom_command(OUTPUT "${stem}.pb.cc" "${stem}.grpc.pb.cc" "${stem}.pb.h" "${stem}.grpc.pb.h"
    COMMAND "${PROTOC}" "--cpp_out=${generated}" "--grpc_out=${generated}"
      "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}" ${api}.proto
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS ${api}.proto VERBATIM)
  list(APPEND sources "${stem}.pb.cc" "${stem}.grpc.pb.cc")
endforeach()
add_custom_target(kubelet_api_sources DEPENDS ${sources})
add_dependencies(generated_sources kubelet_api_sources)

# One translation unit, since nearly all of a service's time goes to gRPC's headers.
file(CONFIGURE OUTPUT "${generated}/kubelet_services.cc" CONTENT [[
#include "device_plugin.grpc.pb.cc"
#include "pod_resources.grpc.pb.cc"
]])
add_library(kubelet_apis STATIC "${generated}/device_plugin.pb.cc" "${generated}/pod_resources.pb.cc"
  "${generated}/kubelet_services.cc")
add_dependencies(kubelet_apis kubelet_api_sources)
target_compile_options(kubelet_apis PRIVATE -w)
target_include_directories(kubelet_apis SYSTEM PUBLIC "${generated}")
target_link_libraries(kubelet_apis PUBLIC lib::grpc)

add_program(coreward-isolcpus device_server.cpp main.cpp plugin_service.cpp pod_resources_server.cpp)
link_headers(coreward-isolcpus)
target_link_libraries(coreward-isolcpus PRIVATE kubelet_apis agent events node CLI11::CLI11 lib::systemd)
