# Flags for all of the project's C.

option(GPUD_WERROR "Treat compiler warnings as errors" OFF)
set(GPUD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# Only explicit fused multiply-adds fuse, so that results are the same with any compiler.
set(c_flags -ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections
    -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
    -Wno-missing-field-initializers)
if(GPUD_WERROR)
  list(APPEND c_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
add_link_options(LINKER:--as-needed LINKER:--gc-sections)

if(GPUD_SANITIZE)
  add_compile_options(-fsanitize=${GPUD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUD_SANITIZE})
  if(CMAKE_C_COMPILER_ID STREQUAL "Clang" AND GPUD_SANITIZE MATCHES "address")
    # Python can load the library only if the runtime is a shared one, as gcc's is.
    execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-runtime-dir OUTPUT_VARIABLE runtime_folder
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libasan "LINKER:-rpath,${runtime_folder}")
  endif()
endif()
