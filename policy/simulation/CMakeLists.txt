add_layer(simulation PUBLIC plan PRIVATE advice)
