# add_layer(NAME [EXPORTS header...] [PUBLIC library...] [PRIVATE library...]): the library of the current folder.
#
# The source tree is on no include path. Instead each library has a folder of links to its own headers, so it sees only
# the layers that it links, and a wrong include fails to build. With EXPORTS, other layers see only those headers.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "EXPORTS;PUBLIC;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${layer_PUBLIC} PRIVATE ${layer_PRIVATE})
  link_headers(${name} ${layer_EXPORTS})
endfunction()

function(link_headers name)
  set(links "${PROJECT_BINARY_DIR}/include/${name}")
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  file(REMOVE_RECURSE "${links}")
  file(MAKE_DIRECTORY "${links}/public/${folder}" "${links}/private/${folder}")
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.h)
  foreach(header IN LISTS headers)
    set(scope private)
    if(NOT ARGN OR header IN_LIST ARGN)
      set(scope public)
    endif()
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${header}" "${links}/${scope}/${folder}/${header}" SYMBOLIC)
  endforeach()
  target_include_directories(${name} PUBLIC "${links}/public" PRIVATE "${links}/private")
endfunction()
