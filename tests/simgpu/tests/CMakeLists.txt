foreach(kernels bugs idioms maths)
  gpud_embed_fatbin(simgpu_${kernels} ${kernels}.cu PTX_ONLY)
endforeach()

add_library(simgpu-harness STATIC harness.c)
target_link_libraries(simgpu-harness
                      PUBLIC simgpu test-support simgpu_bugs simgpu_idioms simgpu_maths m)

foreach(name driver instructions kernels maths settings streams)
  add_executable(simgpu_${name}_test ${name}_test.c)
  target_link_libraries(simgpu_${name}_test PRIVATE simgpu-harness)
  add_test(NAME simgpu/${name} COMMAND simgpu_${name}_test)
  set_tests_properties(simgpu/${name} PROPERTIES TIMEOUT 300)
endforeach()
