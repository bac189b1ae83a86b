target_sources(agent PRIVATE
  command_line.cpp commands.cpp json_reports.cpp placement_text.cpp render_command.cpp terminal.cpp text_reports.cpp
  topology_map.cpp troubleshooting_commands.cpp troubleshooting_text.cpp)
set_source_files_properties(command_line.cpp TARGET_DIRECTORY agent
  PROPERTIES COMPILE_DEFINITIONS COREWARD_VERSION="${PROJECT_VERSION}")
