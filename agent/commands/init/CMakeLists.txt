add_layer(init EXPORTS init.h PUBLIC advice node PRIVATE facts usage)
