string(COMPARE NOTEQUAL "${GPUD_SANITIZE}" "" is_sanitized)
add_executable(soak client.c greedy.c soak.c)
target_link_libraries(soak PRIVATE known-requests Threads::Threads)
target_compile_definitions(soak PRIVATE GPUD_PATH="$<TARGET_FILE:gpud>"
    SIMGPU_PATH="${PROJECT_BINARY_DIR}/simgpu/libcuda.so.1"
    HAS_SIMGPU=$<BOOL:${GPUD_HAVE_CUDA}> IS_SANITIZED=${is_sanitized})
add_dependencies(soak gpud)
if(GPUD_HAVE_CUDA)
  add_dependencies(soak simgpu)
endif()

add_test(NAME soak/short COMMAND soak 3000)
set_tests_properties(soak/short PROPERTIES TIMEOUT 900)
