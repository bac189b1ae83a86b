add_layer(commands EXPORTS command_line.h PUBLIC agent
  PRIVATE checks explain init migrate render service manifests snapshot usage watch CLI11::CLI11 lib::json)
add_subdirectory(init)
add_subdirectory(migrate)
add_subdirectory(render)
