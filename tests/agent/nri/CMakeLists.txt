add_unit_test(nri nri crio_test.cpp devices_test.cpp handover_test.cpp nri_test.cpp plugin_test.cpp pod_level_test.cpp)
target_link_libraries(nri_test PRIVATE nri_messages)
