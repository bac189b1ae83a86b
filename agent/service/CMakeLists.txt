add_layer(service EXPORTS service.h PUBLIC node PRIVATE agent loop nri lib::systemd)
