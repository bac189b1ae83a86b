# Generated code is held to neither our warnings nor our lint.
set(generated "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
set(messages "${generated}/nri.pb.cc" "${generated}/handover.pb.cc")
add_custom_command(OUTPUT ${messages} "${generated}/nri.pb.h" "${generated}/handover.pb.h"
  COMMAND "${PROTOC}" "--cpp_out=${generated}" nri.proto handover.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  DEPENDS nri.proto handover.proto VERBATIM)
add_custom_target(generated_sources DEPENDS ${messages})
add_library(nri_messages STATIC ${messages})
set_target_properties(nri_messages PROPERTIES UNITY_BUILD OFF)
add_dependencies(nri_messages generated_sources)
target_compile_options(nri_messages PRIVATE -w)
target_include_directories(nri_messages SYSTEM PUBLIC "${generated}")
target_link_libraries(nri_messages PUBLIC lib::protobuf)

add_layer(nri PUBLIC events state PRIVATE nri_messages)
