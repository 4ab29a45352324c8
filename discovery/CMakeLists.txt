# Looks for a driver and says what is wrong, with neither libuv nor CUDA. gpudctl links it too, so
# that `doctor --here` works where there is no gpud.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpud-discovery STATIC ${sources})
target_link_libraries(gpud-discovery PUBLIC gpud-kernels)
