add_library(fault-support STATIC mutable_call.c)
target_link_libraries(fault-support PUBLIC client-test-support)

add_library(fault-injector MODULE injector.c)
target_include_directories(fault-injector PRIVATE ..)
target_link_libraries(fault-injector PRIVATE ${CMAKE_DL_LIBS})
# It runs before any sanitizer has started, and must not have its calls merged or inlined.
target_compile_options(fault-injector PRIVATE -fno-sanitize=all -fno-builtin -U_FORTIFY_SOURCE)
target_link_options(fault-injector PRIVATE -fno-sanitize=all)

add_executable(fault-session session.c)
target_link_libraries(fault-session PRIVATE known-requests)

add_dependencies(fault-support fault-injector fault-session)
target_compile_definitions(fault-support PUBLIC INJECTOR_PATH="$<TARGET_FILE:fault-injector>"
                           SESSION_PATH="$<TARGET_FILE:fault-session>")
