if(WARPVET_NVCC AND WARPVET_CUDA_INCLUDE)
  # Machine code for the common cards, and PTX that the driver compiles for any other.
  set(image "${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin")
  add_custom_command(
    OUTPUT "${image}"
    COMMAND "${WARPVET_NVCC}" -fatbin -std=c++20 -O3 --fmad=false "-I${PROJECT_SOURCE_DIR}/src"
            -gencode=arch=compute_75,code=compute_75 -gencode=arch=compute_80,code=sm_80
            -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_100,code=sm_100
            -MD -MF "${image}.d" -o "${image}" "${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu"
    DEPENDS kernels.cu
    DEPFILE "${image}.d")
  warpvet_library(gpu context.cpp driver.cpp heap.cpp hollow.cpp kernel_image.cpp mapping.cpp "${image}")
  set_source_files_properties(kernel_image.cpp PROPERTIES
    OBJECT_DEPENDS "${image}" COMPILE_DEFINITIONS "WARPVET_KERNEL_IMAGE=\"${image}\"")
  target_include_directories(warpvet_gpu SYSTEM PRIVATE "${WARPVET_CUDA_INCLUDE}")
else()
  message(WARNING "No nvcc 13 was found: building without GPU kernels. Only --device cpu will work.")
  warpvet_library(gpu absent.cpp)
endif()
target_link_libraries(warpvet_gpu PUBLIC warpvet_core ${CMAKE_DL_LIBS})
