file(GLOB_RECURSE sources CONFIGURE_DEPENDS lib/*.c)
add_library(gpud-client SHARED ${sources})
target_include_directories(gpud-client PUBLIC
    "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernels/include>")
target_compile_definitions(gpud-client PRIVATE GPUD_VERSION="${PROJECT_VERSION}")
target_link_libraries(gpud-client PRIVATE gpud-proto)
# The library's threads outlive any dlclose(), so it is never unloaded.
target_link_options(gpud-client PRIVATE LINKER:-z,nodelete
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(gpud-client PROPERTIES
    VERSION 0.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH} SOVERSION 0 EXPORT_NAME client
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

install(TARGETS gpud-client EXPORT gpud INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/gpud TYPE INCLUDE)

include(CMakePackageConfigHelpers)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/gpud")
install(EXPORT gpud NAMESPACE gpud:: FILE gpud-targets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(gpud-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/gpud-config-version.cmake"
              "${PROJECT_SOURCE_DIR}/cmake/gpud-config.cmake"
              "${PROJECT_SOURCE_DIR}/cmake/GpudPack.cmake"
              "${PROJECT_SOURCE_DIR}/cmake/Cuda.cmake"
              "${PROJECT_SOURCE_DIR}/cmake/Feature.cmake"
              "${PROJECT_SOURCE_DIR}/cmake/embed.S.in"
        DESTINATION "${package_folder}")

# Relative to the file itself, so that an installed tree can be moved.
file(RELATIVE_PATH prefix_from_pkgconfig "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
     "${CMAKE_INSTALL_PREFIX}")
cmake_path(APPEND pkgconfig_includedir "\${prefix}" "${CMAKE_INSTALL_INCLUDEDIR}")
cmake_path(APPEND pkgconfig_libdir "\${prefix}" "${CMAKE_INSTALL_LIBDIR}")
configure_file(gpud-client.pc.in gpud-client.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/gpud-client.pc"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

add_subdirectory(cli)
add_subdirectory(tensorflow)
add_subdirectory(python)
