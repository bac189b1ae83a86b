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

add_layer(nri PUBLIC events state PRIVATE nri_messages)
