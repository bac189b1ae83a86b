add_layer(state PUBLIC cgroupfs kubelet migration PRIVATE lib::json)
