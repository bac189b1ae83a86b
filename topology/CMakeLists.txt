add_layer(topology cpu_set.cpp error.cpp machine.cpp process.cpp read_machine.cpp root.cpp text.cpp)
target_link_libraries(topology PUBLIC lib::fmt tl::expected)
