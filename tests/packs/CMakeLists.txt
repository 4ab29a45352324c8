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
  target_compile_definitions(test-pack PRIVATE HAVE_FATBIN)
endif()
