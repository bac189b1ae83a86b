add_layer(render PUBLIC node)
