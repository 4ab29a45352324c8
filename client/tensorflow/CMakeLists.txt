# It finds TensorFlow's functions when TensorFlow loads it, so it needs none to build.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpud-tensorflow SHARED ${sources})
target_link_libraries(gpud-tensorflow PRIVATE gpud-client gpud-headers Threads::Threads
                      ${CMAKE_DL_LIBS})
# TensorFlow has no way to forget a kernel.
target_link_options(gpud-tensorflow PRIVATE LINKER:-z,nodelete)
set_target_properties(gpud-tensorflow PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
gpud_find_library_from(gpud-tensorflow "${CMAKE_INSTALL_FULL_LIBDIR}" .)

install(TARGETS gpud-tensorflow)
