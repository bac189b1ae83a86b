add_layer(events PUBLIC topology PRIVATE lib::systemd)
