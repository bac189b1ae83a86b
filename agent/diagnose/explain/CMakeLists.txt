add_layer(explain PUBLIC facts)
