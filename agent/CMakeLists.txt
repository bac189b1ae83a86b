add_layer(agent PUBLIC base PRIVATE lib::spdlog lib::systemd)
target_compile_definitions(agent PUBLIC COREWARD_VERSION="${PROJECT_VERSION}")
foreach(folder commands diagnose inputs nri service state)
  add_subdirectory(${folder})
endforeach()

add_program(coreward main.cpp)
target_link_libraries(coreward PRIVATE commands)
if(NOT COREWARD_SHARED_LIBRARIES)
  # Loading libstdc++ is the dearest part of a start. coreward-isolcpus has to load it: gRPC uses std::random_device,
  # which in Debian 12's archive needs glibc 2.36. The archive of libgcc needs 2.35, so both programs load that.
  target_link_options(coreward PRIVATE -static-libstdc++)
endif()

if(COREWARD_ISOLCPUS)
  add_subdirectory(isolcpus)
endif()
