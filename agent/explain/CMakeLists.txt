add_layer(explain PUBLIC inspect)
