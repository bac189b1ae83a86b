add_layer(placement PUBLIC policy)
