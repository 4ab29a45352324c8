# Lets <target> find libgpud-client from <installed folder>, and at <beside> relative to itself,
# where the build and a wheel have it.
#
# One search path serves them all. CMake would pad a path that it has to rewrite at installation
# with an empty entry, which the loader takes for the working directory.
function(gpud_find_library_from target installed_folder beside)
  if(CMAKE_SKIP_INSTALL_RPATH)
    return()
  endif()
  file(RELATIVE_PATH to_library "${installed_folder}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set(path "$ORIGIN/${beside}" "$ORIGIN/${to_library}" ${CMAKE_INSTALL_RPATH})
  set_target_properties(${target} PROPERTIES
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON INSTALL_RPATH "${path}")
endfunction()
