add_layer(loop PUBLIC topology PRIVATE lib::systemd)
