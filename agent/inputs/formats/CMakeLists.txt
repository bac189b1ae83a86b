add_layer(formats PUBLIC base PRIVATE lib::json lib::toml lib::yaml utf8::cpp)
