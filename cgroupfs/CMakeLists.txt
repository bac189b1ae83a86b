add_layer(cgroupfs PUBLIC quiet PRIVATE lib::cgroup lib::json lib::systemd)
