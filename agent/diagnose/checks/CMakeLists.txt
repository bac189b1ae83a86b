add_layer(checks EXPORTS doctor.h fixes.h moves.h PUBLIC facts)
