# A program of its own, so that gRPC stays out of the boot path.
set(generated "${PROJECT_BINARY_DIR}/generated")
set(sources "${generated}/device_plugin.pb.cc" "${generated}/device_plugin.grpc.pb.cc")
add_custom_command(OUTPUT ${sources} "${generated}/device_plugin.pb.h" "${generated}/device_plugin.grpc.pb.h"
  COMMAND "${PROTOC}" "--cpp_out=${generated}" "--grpc_out=${generated}"
    "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}" device_plugin.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  DEPENDS device_plugin.proto VERBATIM)
add_custom_target(device_plugin_sources DEPENDS ${sources})
add_dependencies(generated_sources device_plugin_sources)
add_library(device_plugin_messages STATIC ${sources})
add_dependencies(device_plugin_messages device_plugin_sources)
target_compile_options(device_plugin_messages PRIVATE -w)
target_include_directories(device_plugin_messages SYSTEM PUBLIC "${generated}")
target_link_libraries(device_plugin_messages PUBLIC lib::grpc)

add_program(coreward-isolcpus device_server.cpp main.cpp plugin_service.cpp)
link_headers(coreward-isolcpus)
target_link_libraries(coreward-isolcpus PRIVATE device_plugin_messages agent loop node CLI11::CLI11 lib::systemd)
