# The recurrences as one library, which needs only the headers of core. Other projects know it as warpvet::ops.
include("${PROJECT_SOURCE_DIR}/cmake/KernelImages.cmake")

add_library(warpvet_recurrence STATIC
  library.cpp plan/approval.cpp plan/call.cpp plan/dispatch.cpp staging/stage.cpp
  backends/chunked/chunked.cpp backends/chunked/cuts.cpp backends/chunked/images.cpp backends/chunked/launches.cpp
  backends/cpu/cpu.cpp backends/cpu/token_form.cpp backends/normalised/normalised.cpp
  backends/portable/portable.cpp)
add_library(warpvet::ops ALIAS warpvet_recurrence)
set_target_properties(warpvet_recurrence PROPERTIES EXPORT_NAME ops OUTPUT_NAME warpvet_ops)
target_include_directories(warpvet_recurrence PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>")
target_compile_features(warpvet_recurrence PUBLIC cxx_std_20)
target_compile_options(warpvet_recurrence PRIVATE ${warpvet_warnings} -ffp-contract=off)
target_link_libraries(warpvet_recurrence PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# A self-test's pass is for one build, and the host code is part of it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.hpp *.cu *.cuh)
set(digest "${CMAKE_CURRENT_BINARY_DIR}/sources_digest.cpp")
add_custom_command(
  OUTPUT "${digest}"
  COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${sources}" "-DOUTPUT=${digest}" -P "${PROJECT_SOURCE_DIR}/cmake/DigestSources.cmake"
  DEPENDS ${sources}
  VERBATIM)
target_sources(warpvet_recurrence PRIVATE "${digest}")

if(WARPVET_NVCC AND WARPVET_CUDA_INCLUDE)
  target_sources(warpvet_recurrence PRIVATE cuda/driver_queue.cpp ../gpu/driver.cpp)
  target_include_directories(warpvet_recurrence SYSTEM PRIVATE "${WARPVET_CUDA_INCLUDE}")

  # Machine code for the common cards, and PTX that the driver compiles for any other.
  set(any_gpu ARCH sm_80 CODE sm_80 sm_90 sm_100 compute_80)
  warpvet_kernel_image(transfers staging/transfers.cu ${any_gpu})
  warpvet_kernel_image(denominators staging/denominators.cu ${any_gpu})
  warpvet_kernel_image(marks staging/marks.cu ${any_gpu})
  warpvet_kernel_image(links backends/chunked/links.cu ${any_gpu})
  warpvet_kernel_image(portable_forward backends/portable/forward.cu ${any_gpu})
  warpvet_kernel_image(portable_backward backends/portable/backward.cu ${any_gpu})

  warpvet_kernel_image(normalised backends/normalised/scan.cu ARCH sm_90 CODE sm_90 sm_100
    DEFINES WARPVET_ARCHITECTURE=sm90 WARPVET_GATE=none WARPVET_ERASE=none WARPVET_KEYS=64 WARPVET_DTYPE=bf16)

  # Each member's kind of gate, and kind of erase.
  set(gates channel channel scalar none channel scalar none)
  set(erases channel scalar scalar scalar none none none)
  # The family target serves compute capability 10.3 as well as 10.0.
  set(target_90 sm_90a)
  set(target_100 sm_100f)
  set(keys_90 64 128 256)
  set(keys_100 64 128)
  foreach(version 90 100)
    foreach(gate erase IN ZIP_LISTS gates erases)
      foreach(keys IN LISTS keys_${version})
        foreach(dtype bf16 f16)
          warpvet_kernel_image(sm_${version}a_${gate}_${erase}_${dtype}_${keys} backends/sm${version}/kernels.cu
            ARCH ${target_${version}}
            DEFINES WARPVET_ARCHITECTURE=sm${version} WARPVET_GATE=${gate} WARPVET_ERASE=${erase} WARPVET_KEYS=${keys}
                    WARPVET_DTYPE=${dtype} WARPVET_CHANNEL_GATE=$<STREQUAL:${gate},channel>)
        endforeach()
      endforeach()
    endforeach()
  endforeach()
else()
  message(WARNING "Without nvcc 13 the recurrences have only their CPU path.")
  target_sources(warpvet_recurrence PRIVATE cuda/absent.cpp)
endif()
warpvet_embed_images(warpvet_recurrence machine_code fatbin)

if(NOT SKBUILD)
  include("${PROJECT_SOURCE_DIR}/cmake/Package.cmake")
endif()
