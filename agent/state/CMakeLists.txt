add_layer(state PUBLIC advice cgroupfs kubelet migration PRIVATE lib::json)
