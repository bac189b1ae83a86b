add_layer(cli EXPORTS command_line.h PUBLIC agent
  PRIVATE doctor explain init migrate render service simulate snapshot CLI11::CLI11 lib::json)
