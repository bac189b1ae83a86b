add_layer(simulate EXPORTS manifests.h PUBLIC simulation PRIVATE kubelet)
