# add_program(NAME SOURCE...): a program that is installed.
function(add_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  install(TARGETS ${name})
  if(COREWARD_SHARED_LIBRARIES)
    return()
  endif()
  # The packages' list of the libraries inside is made from the map.
  target_link_options(${name} PRIVATE -pie
    "LINKER:--gc-sections,--exclude-libs,ALL,-z,relro,-z,now,-Map=${PROJECT_BINARY_DIR}/${name}.map")
  add_custom_command(TARGET ${name} POST_BUILD
    COMMAND "${PROJECT_SOURCE_DIR}/packaging/check-needs" program $<TARGET_FILE:${name}> VERBATIM)
endfunction()
