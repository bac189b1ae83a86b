add_layer(kubelet_rules EXPORTS fields.h releases.h start.h PUBLIC policy PRIVATE placement)
