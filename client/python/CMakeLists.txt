gpud_feature(GPUD_PYTHON "Build the Python package" python_mode)
set(GPUD_PYTHON_INSTALL_DIR "" CACHE STRING
    "Where to install the Python package (default: lib/pythonX.Y/site-packages in the prefix)")

if(python_mode STREQUAL "OFF")
  return()
endif()

find_package(Python3 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND)
  if(python_mode STREQUAL "ON")
    message(FATAL_ERROR "GPUD_PYTHON=ON needs Python 3.11 or later, with its headers (python3-dev)")
  endif()
  message(STATUS "gpud: no headers of Python 3.11 or later found, leaving out the Python package")
  return()
endif()

set(package "${PROJECT_BINARY_DIR}/python/gpud")
file(GLOB_RECURSE files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/gpud" CONFIGURE_DEPENDS
     gpud/*.py gpud/*.pyi gpud/py.typed)
list(TRANSFORM files PREPEND "${package}/" OUTPUT_VARIABLE copies)
foreach(file IN LISTS files)
  add_custom_command(
    OUTPUT "${package}/${file}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_CURRENT_SOURCE_DIR}/gpud/${file}" "${package}/${file}"
    DEPENDS "gpud/${file}"
    VERBATIM)
endforeach()

# The build has links where a wheel has the programs and the libraries themselves.
file(MAKE_DIRECTORY "${package}/bin" "${package}/lib")
foreach(file bin/gpud bin/gpudctl lib/libgpud-client.so.0 lib/libgpud-tensorflow.so)
  file(CREATE_LINK "../../../${file}" "${package}/${file}" SYMBOLIC)
endforeach()

# The operators' type stubs come from their schemas. A cross build that cannot run its programs has
# none, and type checkers then take any arguments.
set(stubs "${package}/_operator_stubs.pyi")
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_executable(write-stubs stubs/write_stubs.c)
  target_link_libraries(write-stubs PRIVATE gpud-kernels)
  add_custom_command(OUTPUT "${stubs}" COMMAND write-stubs "${stubs}" DEPENDS write-stubs VERBATIM)
else()
  file(CONFIGURE OUTPUT "${stubs}" CONTENT "")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpud-python MODULE ${sources} ${copies} "${stubs}")
target_compile_definitions(gpud-python PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(gpud-python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(gpud-python PRIVATE gpud-client Python3::Module)
add_dependencies(gpud-python gpud-tensorflow)

set(destination "${GPUD_PYTHON_INSTALL_DIR}")
if(NOT destination)
  set(destination "lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/site-packages")
endif()
cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}"
           OUTPUT_VARIABLE full_destination)
set_target_properties(gpud-python PROPERTIES
    PREFIX "" OUTPUT_NAME _gpud SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY "${package}")
gpud_find_library_from(gpud-python "${full_destination}/gpud" lib)

install(TARGETS gpud-python DESTINATION "${destination}/gpud" COMPONENT python)
install(DIRECTORY gpud DESTINATION "${destination}" COMPONENT python PATTERN __pycache__ EXCLUDE)
install(FILES "${stubs}" DESTINATION "${destination}/gpud" COMPONENT python)
file(RELATIVE_PATH to_libraries "${full_destination}/gpud/lib" "${CMAKE_INSTALL_FULL_LIBDIR}")
set(link "${CMAKE_CURRENT_BINARY_DIR}/libgpud-tensorflow.so")
file(CREATE_LINK "${to_libraries}/libgpud-tensorflow.so" "${link}" SYMBOLIC)
install(FILES "${link}" DESTINATION "${destination}/gpud/lib" COMPONENT python)
# serve() starts the daemon that belongs to the package, whatever PATH holds.
if(GPUD_DAEMON)
  file(RELATIVE_PATH to_programs "${full_destination}/gpud/bin" "${CMAKE_INSTALL_FULL_BINDIR}")
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/bin")
  foreach(program gpud gpudctl)
    set(link "${CMAKE_CURRENT_BINARY_DIR}/bin/${program}")
    file(CREATE_LINK "${to_programs}/${program}" "${link}" SYMBOLIC)
    install(FILES "${link}" DESTINATION "${destination}/gpud/bin" COMPONENT python)
  endforeach()
endif()

install(TARGETS gpud-python DESTINATION gpud COMPONENT wheel EXCLUDE_FROM_ALL)
install(FILES "${stubs}" DESTINATION gpud COMPONENT wheel EXCLUDE_FROM_ALL)
# A wheel cannot hold links, so the library goes in under the name that programs ask for.
install(PROGRAMS "$<TARGET_FILE:gpud-client>" RENAME "$<TARGET_SONAME_FILE_NAME:gpud-client>"
        DESTINATION gpud/lib COMPONENT wheel EXCLUDE_FROM_ALL)
install(PROGRAMS "$<TARGET_FILE:gpud-tensorflow>" DESTINATION gpud/lib COMPONENT wheel
        EXCLUDE_FROM_ALL)
install(FILES "${PROJECT_SOURCE_DIR}/packaging/wheel/_gpud_launch.py" DESTINATION .
        COMPONENT wheel EXCLUDE_FROM_ALL)
