# Generated code is held to neither our warnings nor our lint.
set(generated "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
add_custom_command(OUTPUT "${generated}/nri.pb.cc" "${generated}/nri.pb.h"
  COMMAND "${PROTOC}" "--cpp_out=${generated}" nri.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  DEPENDS nri.proto VERBATIM)
add_custom_target(generated_sources DEPENDS "${generated}/nri.pb.cc")
add_library(nri_messages STATIC "${generated}/nri.pb.cc")
add_dependencies(nri_messages generated_sources)
target_compile_options(nri_messages PRIVATE -w)
target_include_directories(nri_messages SYSTEM PUBLIC "${generated}")
target_link_libraries(nri_messages PUBLIC lib::protobuf)

target_sources(agent PRIVATE
  container_drift.cpp device_grants.cpp locality.cpp placement_state.cpp placer.cpp plugin.cpp release.cpp runtime.cpp
  session.cpp wire.cpp)
target_link_libraries(agent PRIVATE nri_messages)
