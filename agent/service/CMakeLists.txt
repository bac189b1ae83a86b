add_layer(service EXPORTS service.h PUBLIC node PRIVATE nri lib::systemd)
