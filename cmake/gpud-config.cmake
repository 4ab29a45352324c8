# find_package(gpud) gives the target gpud::client, and gpud_add_pack().
include("${CMAKE_CURRENT_LIST_DIR}/gpud-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/GpudPack.cmake")
