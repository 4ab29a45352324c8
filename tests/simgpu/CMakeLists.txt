# The simulated driver. It is for tests only, and is never installed.
add_library(simgpu SHARED
  base.c report.c settings.c
  driver/context.c driver/device.c driver/errors.c driver/fatbin.c driver/faults.c
  driver/handles.c driver/module.c driver/stream.c driver/transfer.c
  machine/access.c machine/collective.c machine/conversion.c machine/floating.c machine/grid.c
  machine/integer.c machine/library.c machine/memory.c machine/numbers.c machine/race.c
  machine/request.c machine/taint.c machine/traffic.c machine/warp.c
  ptx/body.c ptx/decode.c ptx/lexer.c ptx/operands.c ptx/program.c ptx/rank.c ptx/symbols.c)
target_include_directories(simgpu PUBLIC .)
target_link_libraries(simgpu PUBLIC gpud-cuda-headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
# Instructions run under the rounding mode that they name.
target_compile_options(simgpu PRIVATE -frounding-math)
# The interpreter checks every access of a kernel by itself, and under a sanitizer it would take
# most of the tests' time. The driver's calls, which touch the caller's memory, are still watched.
if(GPUD_SANITIZE)
  file(GLOB interpreter machine/*.c)
  set_source_files_properties(${interpreter} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
endif()
# Like the real driver, it stays loaded: its state lasts as long as the process.
target_link_options(simgpu PRIVATE LINKER:-z,nodelete)
set_target_properties(simgpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/simgpu")

if(GPUD_TESTS)
  add_subdirectory(tests)
endif()
