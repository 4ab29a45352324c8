cmake_minimum_required(VERSION 3.22)
project(gpud VERSION 0.2.0 LANGUAGES C ASM
        DESCRIPTION "GPU operators served by a daemon, with the same operators on the CPU")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(GPUD_DAEMON "Build the daemon; without it, neither libuv nor CUDA is needed" ON)
include(CMakeDependentOption)
cmake_dependent_option(GPUD_TESTS "Build the tests and the simulated GPU" ON GPUD_DAEMON OFF)

include(GNUInstallDirs)
include(cmake/Feature.cmake)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Manual.cmake)
include(cmake/RunPath.cmake)
if(GPUD_DAEMON)
  include(cmake/Cuda.cmake)
endif()

# Internal headers are included by their path from here, so that each include shows its layer.
set(GPUD_INCLUDES "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/kernels/include")
add_library(gpud-headers INTERFACE)
target_include_directories(gpud-headers INTERFACE ${GPUD_INCLUDES})

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
install(FILES LICENSE TYPE DOC)
add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(proto)
add_subdirectory(discovery)
add_subdirectory(client)

if(GPUD_DAEMON)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME daemon)
  add_subdirectory(daemon)
  add_subdirectory(systemd)
  gpud_add_manual(gpud 8)
  install(TARGETS gpud DESTINATION gpud/bin COMPONENT wheel EXCLUDE_FROM_ALL)
endif()

if(GPUD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/abi)
elseif(GPUD_HAVE_CUDA) # ./dev demo asks for simgpu where there is no GPU.
  add_subdirectory(tests/simgpu simgpu EXCLUDE_FROM_ALL)
endif()
