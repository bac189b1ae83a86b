add_layer(usage PUBLIC node PRIVATE facts)
