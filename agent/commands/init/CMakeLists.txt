add_layer(init EXPORTS init.h PUBLIC node PRIVATE advice facts usage)
