file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(gpudctl ${sources})
target_link_libraries(gpudctl PRIVATE gpud-client gpud-discovery gpud-examples PkgConfig::libpng Threads::Threads m)
set_target_properties(gpudctl PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
gpud_find_library_from(gpudctl "${CMAKE_INSTALL_FULL_BINDIR}" ../lib)
gpud_add_manual(gpudctl 1)

install(TARGETS gpudctl)
install(TARGETS gpudctl DESTINATION gpud/bin COMPONENT wheel EXCLUDE_FROM_ALL)
