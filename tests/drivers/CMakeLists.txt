# gpud and gpudctl again, from the same objects, but looking at a machine that a test has staged.
foreach(program gpud gpudctl)
  add_executable(staged-${program} staged_system.c $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  target_link_libraries(staged-${program} PRIVATE ${libraries})
  set_target_properties(staged-${program} PROPERTIES OUTPUT_NAME ${program}
                        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/bin")
endforeach()
target_sources(staged-gpud PRIVATE staged_measurements.c)
target_link_options(staged-gpud PRIVATE LINKER:--wrap=sysinfo,--wrap=channel_queue)

if(GPUD_HAVE_CUDA)
  add_library(decoy-driver MODULE decoys.c $<TARGET_OBJECTS:simgpu>)
  get_target_property(libraries simgpu LINK_LIBRARIES)
  target_link_libraries(decoy-driver PRIVATE gpud-discovery ${libraries})
endif()
