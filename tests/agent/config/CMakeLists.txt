add_unit_test(config commands formats_test.cpp kubelet_test.cpp own_test.cpp set_keys_test.cpp)
target_link_libraries(config_test PRIVATE migrate lib::json)
