add_layer(service EXPORTS after_stop.h service.h PUBLIC apply nri PRIVATE agent lib::systemd)
add_subdirectory(apply)
add_subdirectory(events)
