# A client and a pack that see only the first release's headers, as if they were built back then.
add_executable(first-client first_client.c)
target_include_directories(first-client BEFORE PRIVATE first)
target_link_libraries(first-client PRIVATE gpud-client)

add_library(first-pack MODULE first_pack.c)
target_include_directories(first-pack PRIVATE first)
set_target_properties(first-pack PROPERTIES PREFIX "" OUTPUT_NAME first)
