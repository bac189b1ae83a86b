add_layer(kubelet PUBLIC formats policy PRIVATE lib::json)
