add_layer(cgroupfs PUBLIC node_plan PRIVATE lib::cgroup lib::json lib::systemd)
