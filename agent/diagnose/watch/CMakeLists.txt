add_layer(watch PUBLIC explain PRIVATE checks)
