# A service names its program by its full path, which `cmake --install --prefix` can still change.
function(gpud_install_service name folder program)
  set(service "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  install(CODE "
    get_filename_component(folder [[${folder}]] ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
    file(READ [[${CMAKE_CURRENT_SOURCE_DIR}/${name}]] unit)
    string(REGEX REPLACE \"ExecStart=[-a-z/]+\" \"ExecStart=\${folder}/${program}\" unit \"\${unit}\")
    file(WRITE [[${service}]] \"\${unit}\")")
  install(FILES "${service}" DESTINATION ${units})
endfunction()

# systemd looks in lib, whatever the folder for libraries is called.
set(units lib/systemd/system)
gpud_install_service(gpud.service "${CMAKE_INSTALL_BINDIR}" gpud)
gpud_install_service(gpud-device-nodes.service "${CMAKE_INSTALL_DATADIR}/gpud" make-device-nodes)
install(PROGRAMS make-device-nodes DESTINATION "${CMAKE_INSTALL_DATADIR}/gpud")
install(FILES gpud.socket gpud-metrics.socket DESTINATION ${units})
install(FILES gpud.sysusers RENAME gpud.conf DESTINATION lib/sysusers.d)
# Not in /etc, where it would replace the administrator's own.
install(FILES gpud.env DESTINATION "${CMAKE_INSTALL_DATADIR}/gpud")
