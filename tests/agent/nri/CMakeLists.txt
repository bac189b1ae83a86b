add_unit_test(nri "nri;node" nri_test.cpp)
target_link_libraries(nri_test PRIVATE nri_messages)
