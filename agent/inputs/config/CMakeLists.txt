add_layer(config PUBLIC kubelet PRIVATE placement)
