pkg_check_modules(libpng REQUIRED IMPORTED_TARGET libpng>=1.6)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(gpudctl ${sources})
target_link_libraries(gpudctl PRIVATE gpud-client PkgConfig::libpng Threads::Threads m)

# One search path serves the build and the installed tree. CMake would pad a path that it has to
# rewrite with an empty entry, which the loader takes for the working directory.
file(RELATIVE_PATH to_library "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(gpudctl PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH_USE_LINK_PATH ON
    INSTALL_RPATH "$ORIGIN/${to_library};$ORIGIN/../lib")
install(TARGETS gpudctl)
