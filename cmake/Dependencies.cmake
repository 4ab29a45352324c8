# Finds the system's libraries and tools. Nothing is ever downloaded; if some are missing, one
# message names them all, with the line that installs them.

set(missing "")

macro(gpud_lacks what debian fedora conda)
  list(APPEND missing "${what}")
  string(APPEND debian_packages " ${debian}")
  string(APPEND fedora_packages " ${fedora}")
  string(APPEND conda_packages " ${conda}")
endmacro()

macro(gpud_need_library name module)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  endif()
  if(NOT ${name}_FOUND)
    gpud_lacks(${module} ${ARGN})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  gpud_lacks(pkg-config pkg-config pkgconf-pkg-config pkg-config)
endif()

gpud_need_library(protobuf-c libprotobuf-c>=1.4 libprotobuf-c-dev protobuf-c-devel protobuf-c)
gpud_need_library(libpng libpng>=1.6 libpng-dev libpng-devel "libpng zlib")
if(GPUD_DAEMON)
  gpud_need_library(libuv libuv>=1.34 libuv1-dev libuv-devel libuv)
endif()
if(GPUD_TESTS)
  gpud_need_library(cmocka cmocka libcmocka-dev libcmocka-devel cmocka)
endif()

# From 1.5.1, protobuf-c may come with only a plugin for protoc.
find_program(GPUD_PROTOC NAMES protoc-c protoc NAMES_PER_DIR)
find_program(GPUD_PROTOC_GEN_C protoc-gen-c)
if(GPUD_PROTOC MATCHES "protoc-c$")
  set(GPUD_PROTO_COMPILER "${GPUD_PROTOC}")
elseif(GPUD_PROTOC AND GPUD_PROTOC_GEN_C)
  set(GPUD_PROTO_COMPILER "${GPUD_PROTOC}" "--plugin=protoc-gen-c=${GPUD_PROTOC_GEN_C}")
else()
  gpud_lacks(protoc-c protobuf-c-compiler protobuf-c-compiler protobuf-c)
endif()

if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "gpud cannot be built without ${missing}. Install them with one of:\n"
          "  sudo apt-get install${debian_packages}\n"
          "  sudo dnf install${fedora_packages}\n"
          "  conda install -c conda-forge${conda_packages}\n")
endif()
