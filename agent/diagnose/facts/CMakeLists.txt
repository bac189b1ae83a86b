add_layer(facts PUBLIC node PRIVATE lib::json lib::systemd)
