add_layer(checks EXPORTS doctor.h PUBLIC facts)
