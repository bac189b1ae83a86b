add_layer(manifests EXPORTS manifests.h tuning_annotations.h PUBLIC simulation PRIVATE kubelet quiet)
