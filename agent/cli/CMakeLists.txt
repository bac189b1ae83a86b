add_layer(cli EXPORTS command_line.h PUBLIC agent
  PRIVATE doctor explain migrate render service simulate snapshot CLI11::CLI11 lib::json)
