find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(warpvet_tests ${sources})
target_compile_options(warpvet_tests PRIVATE ${warpvet_warnings} -O1)
target_link_libraries(warpvet_tests PRIVATE warpvet_runner warpvet_sim warpvet_recurrence GTest::gtest_main)
target_compile_definitions(warpvet_tests PRIVATE WARPVET_SAMPLE_PTX="${PROJECT_SOURCE_DIR}/tests/fuzz/sample.ptx")

if(WARPVET_NVCC)
  set(ptx "${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx")
  add_custom_command(
    OUTPUT "${ptx}"
    COMMAND "${WARPVET_NVCC}" -ptx -lineinfo -std=c++20 -arch=sm_90a "-I${PROJECT_SOURCE_DIR}/src" -o "${ptx}"
            "${PROJECT_SOURCE_DIR}/src/gpu/kernels.cu"
    DEPENDS "${PROJECT_SOURCE_DIR}/src/gpu/kernels.cu")
  target_sources(warpvet_tests PRIVATE "${ptx}")
  target_compile_definitions(warpvet_tests PRIVATE WARPVET_KERNELS_PTX="${ptx}")
endif()
