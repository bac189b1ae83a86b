add_layer(kubelet PUBLIC formats kubelet_rules PRIVATE lib::json)
