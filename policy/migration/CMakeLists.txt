add_layer(migration PUBLIC plan PRIVATE simulation)
