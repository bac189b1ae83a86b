add_layer(plan PUBLIC placement)
