add_layer(base PUBLIC lib::fmt tl::expected)
