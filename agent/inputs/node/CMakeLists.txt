add_layer(node PUBLIC config state PRIVATE lib::json)
