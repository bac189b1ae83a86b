add_layer(cgroupfs PUBLIC plan PRIVATE lib::cgroup lib::json lib::systemd)
