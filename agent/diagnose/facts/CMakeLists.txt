add_layer(facts PUBLIC node)
