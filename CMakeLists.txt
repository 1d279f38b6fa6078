cmake_minimum_required(VERSION 3.26)
project(warpvet LANGUAGES CXX)

option(WARPVET_GPU "Build the GPU kernels if nvcc is found" ON)
option(WARPVET_TESTS "Build the C++ tests, and treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# GCC 12 reports overlaps and unset bytes in std::string and std::variant that are not there.
set(warpvet_warnings -Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized> $<$<BOOL:${WARPVET_TESTS}>:-Werror>)

find_package(Threads REQUIRED)
if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)
elseif(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(WARPVET_GPU)
  include(cmake/FindNvcc.cmake)
endif()

# Plain CMake builds the C++ library alone. The rest needs Python, and pip builds it.
add_subdirectory(src/recurrence)
if(NOT SKBUILD)
  return()
endif()

function(warpvet_library name)
  add_library(warpvet_${name} STATIC ${ARGN})
  target_include_directories(warpvet_${name} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  target_compile_options(warpvet_${name} PRIVATE ${warpvet_warnings} -ffp-contract=off)
endfunction()

foreach(folder core ptx sim verify runner)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cpp)
  warpvet_library(${folder} ${sources})
endforeach()
target_link_libraries(warpvet_ptx PUBLIC warpvet_core)
target_link_libraries(warpvet_sim PUBLIC warpvet_ptx Threads::Threads)
# Rows are read as several types, and loops over lanes vectorise only if arithmetic sets neither errno nor flags.
target_compile_options(warpvet_sim PRIVATE -fno-strict-aliasing -fno-math-errno -fno-trapping-math)
target_link_libraries(warpvet_verify PUBLIC warpvet_core)
target_link_libraries(warpvet_runner PUBLIC warpvet_verify Threads::Threads)
add_subdirectory(src/gpu)

file(GLOB sources CONFIGURE_DEPENDS src/bindings/*.cpp)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(_native PRIVATE ${warpvet_warnings})
target_link_libraries(_native PRIVATE warpvet_runner warpvet_gpu warpvet_sim)
install(TARGETS _native LIBRARY DESTINATION warpvet)
add_subdirectory(src/bindings/recurrence)

if(WARPVET_TESTS)
  add_subdirectory(tests/cpp)
endif()
