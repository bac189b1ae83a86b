add_layer(apply PUBLIC node)
