# A pack as a third party would build it: it sees the pack header and links nothing of gpud's.
add_library(test-pack MODULE pack.c range_sum.c trouble.c)
target_link_libraries(test-pack PRIVATE gpud-pack-header)
if(NOT GPUD_SANITIZE STREQUAL "thread") # Its runtime is in the program.
  target_link_options(test-pack PRIVATE LINKER:-z,defs)
endif()
set_target_properties(test-pack PROPERTIES PREFIX "" OUTPUT_NAME test)
if(GPUD_HAVE_CUDA)
  gpud_embed_fatbin(test_pack_fatbin range_sum.cu PTX_ONLY)
  target_link_libraries(test-pack PRIVATE test_pack_fatbin)
  target_compile_definitions(test-pack PRIVATE GPUD_PACK_FATBIN=test_pack_fatbin)
endif()

add_library(broken-pack MODULE broken.c)
target_link_libraries(broken-pack PRIVATE gpud-pack-header ${CMAKE_DL_LIBS})
set_target_properties(broken-pack PROPERTIES
    PREFIX "" OUTPUT_NAME broken LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/broken")
if(GPUD_HAVE_CUDA)
  gpud_embed_fatbin(broken_fatbin broken.cu PTX_ONLY)
  target_link_libraries(broken-pack PRIVATE broken_fatbin)
  target_compile_definitions(broken-pack PRIVATE GPUD_PACK_FATBIN=broken_fatbin)
endif()

# For tests/torch.
add_library(two-outputs-pack MODULE two_outputs.c)
target_link_libraries(two-outputs-pack PRIVATE gpud-pack-header)
set_target_properties(two-outputs-pack PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/two-outputs")

# A pack with a built-in operator's name, and a daemon and a library in which no name is reserved.
# There every built-in is treated like one that is newer than release 0.1.0.
set(unreserved "${PROJECT_BINARY_DIR}/tests/unreserved")
add_library(clashing-pack MODULE clashing.c)
target_link_libraries(clashing-pack PRIVATE gpud-pack-header)
set_target_properties(clashing-pack PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${unreserved}/packs")

add_library(unreserved-registry OBJECT ../../kernels/runtime/registry.c)
target_compile_definitions(unreserved-registry PRIVATE RESERVED_NAMES=0)
target_link_libraries(unreserved-registry PRIVATE gpud-headers)
add_executable(unreserved-gpud $<TARGET_OBJECTS:gpud>)
add_library(unreserved-gpud-client SHARED $<TARGET_OBJECTS:gpud-client>)
foreach(target gpud gpud-client)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  target_link_libraries(unreserved-${target} PRIVATE unreserved-registry ${libraries})
  target_link_options(unreserved-${target} PRIVATE $<TARGET_PROPERTY:${target},LINK_OPTIONS>)
  set_target_properties(unreserved-${target} PROPERTIES OUTPUT_NAME ${target}
      RUNTIME_OUTPUT_DIRECTORY "${unreserved}" LIBRARY_OUTPUT_DIRECTORY "${unreserved}")
endforeach()
set_target_properties(unreserved-gpud-client PROPERTIES SOVERSION 0)

# Built here so that the compiler and the linters see them; tests/install builds and runs them.
file(GLOB sources CONFIGURE_DEPENDS ../../examples/pack/*.c)
add_library(example-pack OBJECT ${sources} ../../examples/median.c ../../examples/threshold_pack.c)
target_link_libraries(example-pack PRIVATE gpud-client)
