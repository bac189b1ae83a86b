add_layer(explain PUBLIC facts PRIVATE manifests lib::json)
