add_layer(migrate EXPORTS migrate.h package_hooks.h set_keys.h PUBLIC node PRIVATE agent apply facts init render lib::json)
