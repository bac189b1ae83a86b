add_layer(doctor EXPORTS doctor.h PUBLIC agent inspect)
