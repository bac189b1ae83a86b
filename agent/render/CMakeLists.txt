add_layer(render PUBLIC node PRIVATE lib::yaml)
