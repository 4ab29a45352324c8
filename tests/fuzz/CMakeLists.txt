# The fuzzers come with clang's AddressSanitizer build, whose objects then count what they reach.
if(NOT (CMAKE_C_COMPILER_ID STREQUAL "Clang" AND GPUD_SANITIZE MATCHES "address"))
  return()
endif()

# Tracing comparisons would slow the operators several times, and their inputs are structured.
# A table of addresses would double the time that they take to compile.
get_directory_property(targets DIRECTORY ../../kernels BUILDSYSTEM_TARGETS)
foreach(target IN LISTS targets)
  get_target_property(type ${target} TYPE)
  if(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
    target_compile_options(${target} PRIVATE
        $<$<COMPILE_LANGUAGE:C>:-fsanitize-coverage=inline-8bit-counters>)
  endif()
endforeach()
set(guided -fsanitize-coverage=inline-8bit-counters,trace-cmp)
target_compile_options(gpud-proto PRIVATE ${guided})

# -fsanitize=fuzzer would link libstdc++ ahead of the shared sanitizer runtime, which refuses that.
execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-runtime-dir OUTPUT_VARIABLE runtimes
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(libfuzzer NAMES clang_rt.fuzzer clang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}
             PATHS "${runtimes}" NO_DEFAULT_PATH REQUIRED)

add_custom_target(fuzzers)
function(gpud_add_fuzzer name)
  add_executable(fuzz-${name} ${name}.c fuzz.c ${ARGN})
  target_compile_options(fuzz-${name} PRIVATE ${guided})
  target_include_directories(fuzz-${name} PRIVATE ../../client/include)
  target_link_libraries(fuzz-${name} PRIVATE test-support gpud-proto)
  target_link_libraries(fuzz-${name} PRIVATE ${libfuzzer} stdc++)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

gpud_add_fuzzer(messages frames.c frame_seeds.c)
gpud_add_fuzzer(operators)
gpud_add_fuzzer(programs)
set_source_files_properties(operators.c frames.c PROPERTIES
                            COMPILE_OPTIONS -fno-sanitize-coverage=inline-8bit-counters,trace-cmp)

set(readers message.c formats/input.c formats/npy.c formats/npy_header.c formats/png_read.c)
list(TRANSFORM readers PREPEND ../../client/cli/)
gpud_add_fuzzer(files ${readers})
pkg_check_modules(png_and_zlib REQUIRED IMPORTED_TARGET libpng zlib)
target_link_libraries(fuzz-files PRIVATE gpud-client PkgConfig::png_and_zlib)

# The daemon's sources once more, with the instrumentation, and without its main().
get_target_property(daemon_sources gpud SOURCES)
list(FILTER daemon_sources EXCLUDE REGEX "/main\\.c$")
gpud_add_fuzzer(sessions frames.c frame_seeds.c ${daemon_sources})
target_compile_definitions(fuzz-sessions PRIVATE $<TARGET_PROPERTY:gpud,COMPILE_DEFINITIONS>)
target_link_libraries(fuzz-sessions PRIVATE $<TARGET_PROPERTY:gpud,LINK_LIBRARIES>)
