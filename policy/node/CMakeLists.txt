add_layer(node_plan PUBLIC quiet)
