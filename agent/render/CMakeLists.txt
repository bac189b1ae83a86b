target_sources(agent PRIVATE kernel_arguments.cpp kubelet_drop_in.cpp machine_configs.cpp systemd_units.cpp)
