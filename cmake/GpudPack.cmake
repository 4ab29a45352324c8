# What a project needs to build a kernel pack. It is installed, and find_package(gpud) includes it.
include_guard(GLOBAL)

# gpud_add_pack(<name> <source>...)
#
# Makes the target <name>, the pack <name>.so, and installs it in lib/gpud/packs. The .cu files
# among the sources become the fatbin that GPUD_PACK_FATBIN names, or are left out if GPUD_CUDA is
# OFF, or AUTO and there is no toolkit. GPUD_CUDA_ARCHITECTURES chooses its cubins.
macro(gpud_add_pack)
  enable_language(ASM) # For the fatbin. A function cannot do this.
  _gpud_add_pack(${ARGV})
endmacro()

function(_gpud_add_pack name)
  if(CMAKE_MINIMUM_REQUIRED_VERSION VERSION_LESS 3.22)
    message(FATAL_ERROR "gpud_add_pack() needs cmake_minimum_required(VERSION 3.22) or later")
  endif()
  set(sources ${ARGN})
  set(kernels ${ARGN})
  list(FILTER sources EXCLUDE REGEX "[.]cu$")
  list(FILTER kernels INCLUDE REGEX "[.]cu$")
  get_target_property(headers gpud::client INTERFACE_INCLUDE_DIRECTORIES)
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/${name}-exports.map")
  file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: gpud_pack_entry; local: *; };\n")

  add_library(${name} MODULE ${sources})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX .so)
  target_include_directories(${name} SYSTEM PRIVATE ${headers})
  target_link_libraries(${name} PRIVATE m)
  target_link_options(${name} PRIVATE LINKER:--as-needed "LINKER:--version-script=${exports}")
  if(NOT "${CMAKE_C_FLAGS} ${CMAKE_CXX_FLAGS}" MATCHES "-fsanitize")
    target_link_options(${name} PRIVATE LINKER:-z,defs)
  endif()
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    target_compile_options(${name} PRIVATE -O3)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION lib/gpud/packs)

  if(kernels)
    include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Feature.cmake")
    include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Cuda.cmake")
  endif()
  if(NOT kernels OR NOT GPUD_HAVE_CUDA)
    return()
  endif()
  string(MAKE_C_IDENTIFIER "gpud_${name}_fatbin" symbol)
  set(includes "")
  foreach(file IN LISTS kernels)
    cmake_path(ABSOLUTE_PATH file)
    string(APPEND includes "#include \"${file}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${symbol}.cu CONTENT "${includes}" @ONLY)
  gpud_embed_fatbin(${symbol} "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cu"
                    INCLUDES ${headers} "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE ${symbol})
  target_compile_definitions(${name} PRIVATE GPUD_PACK_FATBIN=${symbol})
endfunction()
