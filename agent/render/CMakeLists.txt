add_layer(render PUBLIC node PRIVATE inspect lib::yaml)
