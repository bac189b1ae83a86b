add_layer(inspect PUBLIC node)
