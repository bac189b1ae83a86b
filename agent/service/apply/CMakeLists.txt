add_layer(apply PUBLIC node PRIVATE agent)
