# Installs the recurrences for find_package(warpvet).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(folder "${CMAKE_INSTALL_LIBDIR}/cmake/warpvet")
set(version_file "${CMAKE_CURRENT_BINARY_DIR}/warpvetConfigVersion.cmake")
file(STRINGS "${PROJECT_SOURCE_DIR}/pyproject.toml" version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
write_basic_package_version_file("${version_file}" VERSION ${version} COMPATIBILITY SameMajorVersion)

install(TARGETS warpvet_recurrence EXPORT warpvetTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(EXPORT warpvetTargets NAMESPACE warpvet:: DESTINATION "${folder}")
install(FILES "${CMAKE_CURRENT_LIST_DIR}/warpvetConfig.cmake" "${version_file}" DESTINATION "${folder}")
