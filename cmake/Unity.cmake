# compile_each_folder_as_one(FOLDER): in a unity build, makes one translation unit of each folder's sources, for every
# target in FOLDER and below it. Most of a small file's time goes to the same headers and templates, in the compiler
# and in clang-tidy alike. The price is that two files of one folder cannot use the same private name.
function(compile_each_folder_as_one top)
  get_directory_property(targets DIRECTORY "${top}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${top}" NORMALIZE)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME folder)
      # Clang's static analyzer looks into included sources only if the including file has this word in its name.
      set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP UnifiedSource_${folder})
    endforeach()
  endforeach()
  get_directory_property(folders DIRECTORY "${top}" SUBDIRECTORIES)
  foreach(folder IN LISTS folders)
    compile_each_folder_as_one("${folder}")
  endforeach()
endfunction()
