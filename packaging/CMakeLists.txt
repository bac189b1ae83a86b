# What `cmake --install` puts beside the program.

set(COREWARD_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd unit goes: absolute, or below the prefix")

install(FILES man/coreward.8 DESTINATION "${CMAKE_INSTALL_MANDIR}/man8")
install(FILES man/coreward.toml.5 DESTINATION "${CMAKE_INSTALL_MANDIR}/man5")
install(FILES completion.sh DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions" RENAME coreward)
install(FILES completion.zsh DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions" RENAME _coreward)
install(FILES completion.fish DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d" RENAME coreward.fish)
install(FILES coreward.schema.json monitoring/alerts.yml monitoring/dashboard.json monitoring/coreward-doctor.timer
  DESTINATION "${CMAKE_INSTALL_DATADIR}/coreward")

set(programs coreward)
if(COREWARD_ISOLCPUS)
  install(FILES man/coreward-isolcpus.8 DESTINATION "${CMAKE_INSTALL_MANDIR}/man8")
  list(APPEND programs coreward-isolcpus)
endif()

configure_file(install_for_prefix.cmake.in install_for_prefix.cmake @ONLY)
install(SCRIPT "${CMAKE_CURRENT_BINARY_DIR}/install_for_prefix.cmake")
