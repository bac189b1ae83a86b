add_layer(render PUBLIC node PRIVATE facts lib::yaml)
