add_layer(manifests EXPORTS manifests.h PUBLIC simulation PRIVATE kubelet)
