set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
set(protos gpud.proto worker_batch.proto worker_start.proto)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${generated}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${generated}/\\1.pb-c.h" OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND ${GPUD_PROTO_COMPILER} "--c_out=${generated}" ${protos}
  DEPENDS ${protos}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  VERBATIM)

# The generated code asserts, and the client library never aborts, whatever the build type.
set_source_files_properties(${sources} PROPERTIES COMPILE_DEFINITIONS NDEBUG)

add_library(gpud-proto STATIC channel.c convert.c convert_schema.c envelope.c ${sources})
target_include_directories(gpud-proto SYSTEM PUBLIC "${generated}")
target_link_libraries(gpud-proto PUBLIC gpud-kernels PkgConfig::protobuf-c)
