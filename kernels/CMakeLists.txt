# Each folder in ops/ holds a family of operators; operators.def names the operators.
# Its cpu*.c files are compiled once for each instruction set.

set(GPUD_ISAS baseline)
set(GPUD_ISA_FLAGS_baseline "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND GPUD_ISAS avx2 avx512)
  set(GPUD_ISA_FLAGS_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
  set(GPUD_ISA_FLAGS_avx512 ${GPUD_ISA_FLAGS_avx2}
      -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl)
endif()

add_library(gpud-pack-header INTERFACE)
target_include_directories(gpud-pack-header INTERFACE include)

file(GLOB sources CONFIGURE_DEPENDS common/*.c common/gpu/*.c runtime/*.c ops/*/*.c)
file(GLOB per_isa_sources CONFIGURE_DEPENDS ops/*/cpu*.c)
list(REMOVE_ITEM sources ${per_isa_sources})
add_library(gpud-kernels STATIC ${sources})
target_link_libraries(gpud-kernels PUBLIC gpud-base Threads::Threads ${CMAKE_DL_LIBS} m)

set(GPUD_ONLY_ISA "" CACHE STRING "The only instruction set to compile the CPU code for")
if(GPUD_ONLY_ISA)
  if(NOT GPUD_ONLY_ISA IN_LIST GPUD_ISAS OR GPUD_TESTS)
    list(JOIN GPUD_ISAS ", " names)
    message(FATAL_ERROR "GPUD_ONLY_ISA is \"${GPUD_ONLY_ISA}\"; it must be one of ${names}, and "
            "needs GPUD_TESTS=OFF, because the tests run every instruction set")
  endif()
  set(GPUD_ISAS ${GPUD_ONLY_ISA})
  string(TOUPPER ${GPUD_ONLY_ISA} level)
  target_compile_definitions(gpud-kernels PRIVATE ISA_ONLY=${GPUD_ONLY_ISA}
                             ISA_ONLY_LEVEL=GPUD_ISA_${level})
endif()

foreach(isa IN LISTS GPUD_ISAS)
  add_library(ops-${isa} OBJECT ${per_isa_sources})
  target_link_libraries(ops-${isa} PRIVATE gpud-headers)
  target_compile_options(ops-${isa} PRIVATE ${GPUD_ISA_FLAGS_${isa}} -DISA_SUFFIX=${isa})
  target_sources(gpud-kernels PRIVATE $<TARGET_OBJECTS:ops-${isa}>)
  # Parsing this header is a third of the work for a typical file. A launcher such as ccache could
  # cache nothing that uses a precompiled one.
  if(GPUD_ISA_FLAGS_${isa} AND NOT CMAKE_C_COMPILER_LAUNCHER)
    target_precompile_headers(ops-${isa} PRIVATE <immintrin.h>)
  endif()
endforeach()

# Calls made from a schema, for gpudctl, the tests and the fuzzers.
file(GLOB sources CONFIGURE_DEPENDS examples/*.c)
add_library(gpud-examples STATIC ${sources})
target_link_libraries(gpud-examples PUBLIC gpud-kernels)

# Each .cu file becomes a fatbin of its own, so that an edit to one kernel rebuilds little.
if(GPUD_HAVE_CUDA)
  add_library(gpud-fatbins STATIC fatbins.c)
  target_link_libraries(gpud-fatbins PRIVATE gpud-headers)
  target_include_directories(gpud-fatbins PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  file(GLOB units RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS common/*/*.cu ops/*/*.cu)
  set(fatbins "")
  foreach(unit IN LISTS units)
    string(REGEX REPLACE "^[a-z]+/(.+)/(.+)\\.cu$" "\\1_\\2_fatbin" symbol ${unit})
    gpud_embed_fatbin(${symbol} ${unit} INCLUDES ${GPUD_INCLUDES})
    target_link_libraries(gpud-fatbins PRIVATE ${symbol})
    string(APPEND fatbins "FATBIN(${symbol})\n")
  endforeach()
  file(CONFIGURE OUTPUT fatbins.def CONTENT "${fatbins}")
endif()

install(DIRECTORY include/gpud TYPE INCLUDE)
