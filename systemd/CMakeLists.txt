# The service names the daemon by its full path, which `cmake --install --prefix` can still change.
set(service "${CMAKE_CURRENT_BINARY_DIR}/gpud.service")
install(CODE "
  set(bindir [[${CMAKE_INSTALL_BINDIR}]])
  get_filename_component(bindir \"\${bindir}\" ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
  file(READ [[${CMAKE_CURRENT_SOURCE_DIR}/gpud.service]] unit)
  string(REPLACE ExecStart=/usr/bin/gpud \"ExecStart=\${bindir}/gpud\" unit \"\${unit}\")
  file(WRITE [[${service}]] \"\${unit}\")")

# systemd looks in lib, whatever the folder for libraries is called.
install(FILES "${service}" gpud.socket gpud-metrics.socket DESTINATION lib/systemd/system)
install(FILES gpud.sysusers RENAME gpud.conf DESTINATION lib/sysusers.d)
# Not in /etc, where it would replace the administrator's own.
install(FILES gpud.env DESTINATION "${CMAKE_INSTALL_DATADIR}/gpud")
