# gpud_add_manual(<program> <section>) makes a manual page from man/<program>.<section>.in and the
# program's own --help, so that the two cannot disagree.
function(gpud_add_manual program section)
  set(template "${PROJECT_SOURCE_DIR}/man/${program}.${section}.in")
  set(script "${PROJECT_SOURCE_DIR}/man/fill.cmake")
  set(page "${PROJECT_BINARY_DIR}/man/${program}.${section}")
  set(command "")
  if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    set(command ${CMAKE_CROSSCOMPILING_EMULATOR} "$<TARGET_FILE:${program}>")
  endif()
  add_custom_command(
    OUTPUT "${page}"
    COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=${program}" "-DCOMMAND=${command}"
            "-DLIBRARIES=${PROJECT_BINARY_DIR}/lib" "-DVERSION=${PROJECT_VERSION}"
            "-DTEMPLATE=${template}" "-DPAGE=${page}" -P "${script}"
    DEPENDS ${program} "${template}" "${script}"
    VERBATIM)
  add_custom_target(${program}-manual ALL DEPENDS "${page}")
  install(FILES "${page}" DESTINATION "${CMAKE_INSTALL_MANDIR}/man${section}")
endfunction()
