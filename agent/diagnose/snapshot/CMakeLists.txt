add_layer(snapshot PUBLIC node PRIVATE explain usage lib::archive)
