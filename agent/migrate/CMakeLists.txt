add_layer(migrate EXPORTS migrate.h set_keys.h PUBLIC node PRIVATE agent inspect lib::json)
