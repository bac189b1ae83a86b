target_sources(agent PRIVATE
  config.cpp
  config_files.cpp
  describe.cpp
  environment.cpp
  kubelet_config.cpp
  kubelet_fields.cpp
  kubelet_json.cpp
  kubelet_launch.cpp
  kubelet_settings.cpp
  openshift_pinning.cpp
  own_config.cpp
  plain_text.cpp
  rancher.cpp
  read_json.cpp
  read_stream.cpp
  read_toml.cpp
  read_yaml.cpp
  runtime_driver.cpp
  saved_config.cpp
  service_unit.cpp
  slips.cpp
  spelling.cpp
  tree.cpp)
target_link_libraries(agent PRIVATE lib::toml lib::yaml)
