# What a project needs to build a kernel pack. It is installed, and find_package(gpud) includes it.
include_guard(GLOBAL)
