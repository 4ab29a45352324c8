file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpud-base STATIC ${sources})
target_link_libraries(gpud-base PUBLIC gpud-headers m)
