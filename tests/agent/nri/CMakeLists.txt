add_unit_test(nri nri devices_test.cpp nri_test.cpp plugin_test.cpp)
target_link_libraries(nri_test PRIVATE nri_messages)
