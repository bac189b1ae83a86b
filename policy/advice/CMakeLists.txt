add_layer(advice PUBLIC plan)
