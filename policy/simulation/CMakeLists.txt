add_layer(simulation PUBLIC plan)
