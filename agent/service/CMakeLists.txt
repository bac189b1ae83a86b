add_layer(service EXPORTS service.h PUBLIC apply PRIVATE agent nri lib::systemd)
add_subdirectory(apply)
add_subdirectory(loop)
