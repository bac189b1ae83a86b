# add_layer(NAME SOURCE...): the library of one top-level folder.
#
# Its include directory holds a link to that folder and nothing else. A layer therefore sees only the layers that it
# links, and an include in the wrong direction fails to build.
function(add_layer name)
  set(view "${PROJECT_BINARY_DIR}/include/only-${name}")
  file(MAKE_DIRECTORY "${view}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${name}" "${view}/${name}" SYMBOLIC)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC "${view}")
endfunction()
