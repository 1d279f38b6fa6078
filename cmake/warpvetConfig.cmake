# Defines the target warpvet::ops.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/warpvetTargets.cmake")
