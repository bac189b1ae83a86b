add_layer(snapshot PUBLIC node PRIVATE explain lib::archive)
