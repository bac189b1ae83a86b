add_unit_test(watch watch watch_test.cpp)
