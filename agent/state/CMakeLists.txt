add_layer(state PUBLIC cgroupfs kubelet PRIVATE lib::json)
