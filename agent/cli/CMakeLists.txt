target_sources(agent PRIVATE
  command_line.cpp commands.cpp json_reports.cpp placement_text.cpp render_command.cpp terminal.cpp text_reports.cpp
  topology_map.cpp troubleshooting_commands.cpp troubleshooting_text.cpp)
