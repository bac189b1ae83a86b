add_layer(cli EXPORTS command_line.h commands.h PUBLIC agent node
  PRIVATE doctor explain render service simulate snapshot CLI11::CLI11 lib::json)
