add_layer(base PUBLIC lib::fmt tl::expected PRIVATE utf8::cpp)
