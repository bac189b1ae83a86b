add_layer(node PUBLIC cgroupfs config state PRIVATE lib::json)
