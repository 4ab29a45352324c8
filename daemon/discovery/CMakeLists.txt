# Looks for a driver and says what is wrong, with neither libuv nor CUDA. gpudctl links it too, so
# that `doctor --here` works where there is no gpud.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpud-discovery STATIC ${sources} ../base/json.c)
target_include_directories(gpud-discovery PUBLIC ..)
target_link_libraries(gpud-discovery PUBLIC gpud-kernels)
