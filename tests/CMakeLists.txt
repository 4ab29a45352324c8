pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

add_library(test-support STATIC support/test.c support/tensors.c support/op_check.c
            support/recipe.c support/recipe_data.c)
target_include_directories(test-support PUBLIC .)
target_link_libraries(test-support PUBLIC gpud-examples gpud-cuda PkgConfig::cmocka)
target_compile_definitions(test-support PUBLIC
    SIMGPU_PATH="${PROJECT_BINARY_DIR}/simgpu/libcuda.so.1")
if(GPUD_SANITIZE)
  target_compile_definitions(test-support PUBLIC SANITIZED)
endif()

if(GPUD_HAVE_CUDA)
  add_subdirectory(simgpu)
  add_dependencies(test-support simgpu)
  target_compile_definitions(test-support PUBLIC HAVE_SIMGPU)
endif()

# Each <folder>/<name>_test.c is a cmocka program, and the test <folder>/<name>.
function(gpud_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.c)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM target)
    string(REGEX REPLACE "_test$" "" name ${target})
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE test-support ${ARGN})
    add_test(NAME ${folder}/${name} COMMAND ${target})
    set_tests_properties(${folder}/${name} PROPERTIES TIMEOUT 900
                         FAIL_REGULAR_EXPRESSION "simgpu: finding")
  endforeach()
endfunction()

add_library(known-requests STATIC support/known_request.c support/process.c)
target_include_directories(known-requests PUBLIC .)
target_link_libraries(known-requests PUBLIC gpud-client m ${CMAKE_DL_LIBS})

add_library(example-library MODULE support/example_library.c)
target_link_libraries(example-library PRIVATE gpud-examples)

add_subdirectory(packs)
add_library(client-test-support STATIC support/daemon.c)
target_link_libraries(client-test-support PUBLIC test-support known-requests gpud-proto)
target_compile_definitions(client-test-support PUBLIC GPUD_PATH="$<TARGET_FILE:gpud>"
    TEST_PACKS="${CMAKE_CURRENT_BINARY_DIR}/packs")
add_dependencies(client-test-support gpud test-pack)

gpud_add_tests(ops)
gpud_add_tests(runtime gpud-proto)
gpud_add_tests(client client-test-support)
add_library(wider-pack MODULE client/wider_pack.c)
target_link_libraries(wider-pack PRIVATE gpud-pack-header)
set_target_properties(wider-pack PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY wider)
target_compile_definitions(older_daemon_test PRIVATE WIDER_PACKS="$<TARGET_FILE_DIR:wider-pack>")
add_dependencies(older_daemon_test wider-pack)
gpud_add_tests(daemon client-test-support)
add_subdirectory(faults)
gpud_add_tests(faults fault-support)

# The vector layer's tests again, for each wider instruction set.
get_directory_property(isas DIRECTORY ../kernels DEFINITION GPUD_ISAS)
list(REMOVE_ITEM isas baseline)
foreach(isa IN LISTS isas)
  get_directory_property(flags DIRECTORY ../kernels DEFINITION GPUD_ISA_FLAGS_${isa})
  add_executable(simd_${isa}_test ops/simd_test.c)
  target_compile_options(simd_${isa}_test PRIVATE ${flags})
  target_link_libraries(simd_${isa}_test PRIVATE test-support)
  add_test(NAME ops/simd_${isa} COMMAND simd_${isa}_test)
  set_tests_properties(ops/simd_${isa} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endforeach()

add_subdirectory(cli)
add_subdirectory(drivers)
add_subdirectory(fuzz)
add_subdirectory(soak)

# Built here so that the compiler and the linters see it; tests/install builds and runs it.
add_executable(example-gelu ../examples/gelu.c)
target_link_libraries(example-gelu PRIVATE gpud-client)
add_executable(example-fused ../examples/fused.c)
target_link_libraries(example-fused PRIVATE gpud-client)
add_test(NAME examples/fused COMMAND example-fused)
set_tests_properties(examples/fused PROPERTIES PASS_REGULAR_EXPRESSION "^-0.926 -0.463 1.389\n$")
