# Finds nvcc and cuda.h, and turns .cu files into embedded fatbins. CMake's CUDA language is not
# used: nothing here links the CUDA runtime, and nvcc only ever produces data. It is installed,
# and included by each gpud_add_pack() that has kernels.

gpud_feature(GPUD_CUDA "Build the GPU side" cuda_mode)
set(GPUD_CUDA_ARCHITECTURES "" CACHE STRING
    "Compute capabilities to assemble, such as 80;90, or native (default: all that nvcc can)")
set(GPUD_FATBINS_FROM "" CACHE PATH
    "An up-to-date build with the same GPU settings, whose fatbins are copied and not compiled")

# Sets GPUD_HAVE_CUDA if GPUD_NVCC runs and has its headers. A removed toolkit can leave a wrapper.
function(gpud_check_toolkit)
  execute_process(COMMAND "${GPUD_NVCC}" --version RESULT_VARIABLE failure OUTPUT_QUIET ERROR_QUIET)
  if(failure)
    return()
  endif()
  file(REAL_PATH "${GPUD_NVCC}" nvcc_file)
  cmake_path(GET nvcc_file PARENT_PATH nvcc_folder)
  find_path(GPUD_CUDA_INCLUDE_DIR cudaTypedefs.h
            HINTS "${nvcc_folder}/.." "${nvcc_folder}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux"
            PATHS /usr/local/cuda PATH_SUFFIXES include)
  if(GPUD_CUDA_INCLUDE_DIR)
    set(GPUD_HAVE_CUDA ON PARENT_SCOPE)
  endif()
endfunction()

set(GPUD_HAVE_CUDA OFF)
if(NOT cuda_mode STREQUAL "OFF")
  find_program(GPUD_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
               PATH_SUFFIXES bin)
  gpud_check_toolkit()
  if(NOT GPUD_HAVE_CUDA AND SKBUILD) # pip has installed NVIDIA's wheels for this case.
    execute_process(COMMAND "${Python_EXECUTABLE}" -c "import nvidia.cu13 as c; print(c.__path__[0])"
                    OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    set(GPUD_NVCC "${wheels}/bin/nvcc")
    gpud_check_toolkit()
  endif()
  if(NOT GPUD_HAVE_CUDA AND cuda_mode STREQUAL "ON")
    message(FATAL_ERROR "GPUD_CUDA=ON needs nvcc and cuda.h: put nvcc on PATH or set CUDA_HOME")
  endif()
endif()

if(NOT GPUD_HAVE_CUDA)
  if(cuda_mode STREQUAL "OFF")
    message(STATUS "gpud: GPUD_CUDA=OFF, building CPU-only")
  else()
    message(STATUS "gpud: no CUDA toolkit found, building CPU-only")
  endif()
  return()
endif()

if(NOT TARGET gpud-cuda-headers)
  add_library(gpud-cuda-headers INTERFACE)
  target_include_directories(gpud-cuda-headers SYSTEM INTERFACE "${GPUD_CUDA_INCLUDE_DIR}")
endif()

execute_process(COMMAND "${GPUD_NVCC}" --list-gpu-code OUTPUT_VARIABLE nvcc_targets
                COMMAND_ERROR_IS_FATAL ANY)
# A cubin also runs on later minor versions. ptxas gives sm_89 all but the same code as sm_86, so
# Ada's GPUs use that, which saves 4 MB.
set(supported "")
foreach(architecture 70 75 80 86 90 100 120)
  if(nvcc_targets MATCHES "sm_${architecture}(\n|$)")
    list(APPEND supported ${architecture})
  endif()
endforeach()
list(GET supported 0 GPUD_PTX_ARCHITECTURE)

# Those of this machine's GPUs that nvcc can assemble. If there are none, a build with tests gets
# one all the same, so that ptxas checks the kernels. The GPUs are asked for only once, since a new
# answer rebuilds every kernel.
function(gpud_native_architectures result)
  if(NOT DEFINED GPUD_NATIVE_CAPABILITIES)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader TIMEOUT 20
                    OUTPUT_VARIABLE said RESULT_VARIABLE failure ERROR_QUIET)
    if(failure)
      set(said "")
    endif()
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" said "${said}")
    set(GPUD_NATIVE_CAPABILITIES "${said}" CACHE INTERNAL "What nvidia-smi has reported")
  endif()
  string(REPLACE "." "" present "${GPUD_NATIVE_CAPABILITIES}")
  set(found "")
  foreach(architecture IN LISTS present)
    if(NOT architecture LESS GPUD_PTX_ARCHITECTURE AND nvcc_targets MATCHES "sm_${architecture}(\n|$)")
      list(APPEND found ${architecture})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES found)
  if(NOT found AND GPUD_TESTS AND 90 IN_LIST supported)
    set(found 90)
  elseif(NOT found AND GPUD_TESTS)
    list(GET supported -1 found)
  endif()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

set(GPUD_CUBIN_ARCHITECTURES ${supported})
if(GPUD_CUDA_ARCHITECTURES STREQUAL "native")
  gpud_native_architectures(GPUD_CUBIN_ARCHITECTURES)
elseif(GPUD_CUDA_ARCHITECTURES)
  # Also as other projects spell them: 8.6, sm_86, 86-real.
  string(REGEX MATCHALL "[^;, ]+" requested "${GPUD_CUDA_ARCHITECTURES}")
  set(GPUD_CUBIN_ARCHITECTURES "")
  foreach(spelling IN LISTS requested)
    string(REGEX REPLACE "^sm_|-real$|\\." "" architecture "${spelling}")
    if(NOT architecture MATCHES "^[0-9]+$" OR architecture LESS GPUD_PTX_ARCHITECTURE
       OR NOT nvcc_targets MATCHES "sm_${architecture}(\n|$)")
      list(JOIN supported ", " examples)
      message(FATAL_ERROR "GPUD_CUDA_ARCHITECTURES has \"${spelling}\"; each must be a compute "
              "capability of at least ${GPUD_PTX_ARCHITECTURE} that ${GPUD_NVCC} can assemble, "
              "such as ${examples}")
    endif()
    list(APPEND GPUD_CUBIN_ARCHITECTURES ${architecture})
  endforeach()
  list(REMOVE_DUPLICATES GPUD_CUBIN_ARCHITECTURES)
endif()

# A driver loads the cubins of any toolkit of its major version, and of earlier ones.
execute_process(COMMAND "${GPUD_NVCC}" --version OUTPUT_VARIABLE nvcc_version
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "release (([0-9]+)\\.[0-9]+)" nvcc_version "${nvcc_version}")
set(GPUD_CUDA_VERSION ${CMAKE_MATCH_1})
set(oldest_driver_11 450)
set(oldest_driver_12 525)
set(oldest_driver_13 580)
set(GPUD_OLDEST_DRIVER ${oldest_driver_${CMAKE_MATCH_2}})
set(drivers "drivers for CUDA ${CMAKE_MATCH_2}")
if(GPUD_OLDEST_DRIVER)
  set(drivers "drivers from ${GPUD_OLDEST_DRIVER}")
endif()

set(cubins "")
list(TRANSFORM GPUD_CUBIN_ARCHITECTURES PREPEND sm_ OUTPUT_VARIABLE cubins)
list(JOIN cubins " " cubins)
set(GPUD_GPU_COVERAGE "PTX for compute_${GPUD_PTX_ARCHITECTURE}")
if(cubins)
  string(PREPEND GPUD_GPU_COVERAGE "${cubins}, and ")
endif()
string(APPEND GPUD_GPU_COVERAGE ", from CUDA ${GPUD_CUDA_VERSION} for ${drivers}")
message(STATUS "gpud: GPU kernels for ${GPUD_GPU_COVERAGE}")

# gpud_embed_fatbin(<symbol> <file.cu> [PTX_ONLY] [INCLUDES <folder>...])
#
# Makes the static library <symbol>, which defines `const unsigned char <symbol>[]`: one
# uncompressed fatbin holding a PTX and the cubins assembled from it.
function(gpud_embed_fatbin symbol source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "PTX_ONLY" "" "INCLUDES")
  cmake_path(ABSOLUTE_PATH source)
  set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.fatbin")

  set(ptx compute_${GPUD_PTX_ARCHITECTURE})
  set(flags -gencode arch=${ptx},code=${ptx})
  if(NOT arg_PTX_ONLY)
    foreach(architecture IN LISTS GPUD_CUBIN_ARCHITECTURES)
      list(APPEND flags -gencode arch=${ptx},code=sm_${architecture})
    endforeach()
  endif()
  if(GPUD_WERROR)
    list(APPEND flags -Werror all-warnings)
  endif()
  list(TRANSFORM arg_INCLUDES PREPEND -I)

  if(GPUD_FATBINS_FROM)
    file(RELATIVE_PATH name "${CMAKE_BINARY_DIR}" "${fatbin}")
    add_custom_command(
      OUTPUT "${fatbin}"
      COMMAND "${CMAKE_COMMAND}" -E copy "${GPUD_FATBINS_FROM}/${name}" "${fatbin}"
      DEPENDS "${GPUD_FATBINS_FROM}/${name}"
      VERBATIM)
  else()
    # Only explicit fmaf() fuses, as on the CPU, so that both sides can round alike.
    add_custom_command(
      OUTPUT "${fatbin}"
      COMMAND "${GPUD_NVCC}" -fatbin --no-compress --fmad=false -std=c++17 --threads 0
              -Wno-deprecated-gpu-targets ${flags} ${arg_INCLUDES}
              -MD -MF "${fatbin}.d" -o "${fatbin}" "${source}"
      DEPENDS "${source}"
      DEPFILE "${fatbin}.d"
      COMMENT "Compiling GPU kernels ${symbol}"
      VERBATIM)
  endif()

  set(embedding "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.S")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.S.in" "${embedding}" @ONLY)
  set_source_files_properties("${embedding}" PROPERTIES OBJECT_DEPENDS "${fatbin}")
  add_library(${symbol} STATIC "${embedding}")
endfunction()
