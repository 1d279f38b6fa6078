# The recurrences as one library, which needs only the headers of core. Other projects know it as warpvet::ops.
include("${PROJECT_SOURCE_DIR}/cmake/KernelImages.cmake")

add_library(warpvet_recurrence STATIC
  library.cpp plan/approval.cpp plan/call.cpp plan/dispatch.cpp staging/stage.cpp
  backends/chunked/chunked.cpp backends/chunked/cuts.cpp backends/chunked/images.cpp backends/chunked/launches.cpp
  backends/cpu/cpu.cpp backends/cpu/token_form.cpp backends/normalised/normalised.cpp
  backends/portable/portable.cpp decoding/decoding.cpp)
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
  warpvet_kernel_image(steep_start backends/portable/steep_start.cu ${any_gpu})
  warpvet_kernel_image(decode decoding/decode.cu ${any_gpu})
  foreach(dtype bf16 f16)
    warpvet_kernel_image(normalised_${dtype} backends/normalised/scan.cu ARCH sm_80 CODE sm_80 sm_90 compute_80
      DEFINES WARPVET_ARCHITECTURE=sm80 WARPVET_GATE=none WARPVET_ERASE=none WARPVET_KEYS=64
              WARPVET_IN_TF32=$<STREQUAL:${dtype},f16>)
  endforeach()

  # Each member's kind of gate, and kind of erase.
  set(gates channel channel scalar none channel scalar none)
  set(erases channel scalar scalar scalar none none none)
  # sm_80's machine code serves 8.6 and 8.9 too, and the family target serves 10.3 as well as 10.0.
  set(target_80 sm_80 CODE sm_80 compute_80)
  set(target_90a sm_90a)
  set(target_100a sm_100f)
  foreach(name 80 90a 100a)
    string(REPLACE a "" version ${name})
    foreach(gate erase IN ZIP_LISTS gates erases)
      # As config_for in backends/chunked/images.cpp says.
      if("${version} ${gate} ${erase}" MATCHES "^(100 none|80 none scalar)")
        continue()
      endif()
      set(sizes 64 128 256)
      if(version EQUAL 90 AND NOT gate STREQUAL "channel")
        list(APPEND sizes narrow)
      endif()
      foreach(size IN LISTS sizes)
        string(REPLACE narrow 64 keys ${size})
        warpvet_kernel_image(sm_${name}_${gate}_${erase}_half_${size} backends/sm${version}/kernels.cu
          ARCH ${target_${name}}
          DEFINES WARPVET_ARCHITECTURE=sm${version} WARPVET_GATE=${gate} WARPVET_ERASE=${erase} WARPVET_KEYS=${keys}
                  WARPVET_BLOCK_SLABS=$<IF:$<STREQUAL:${size},narrow>,1,2>
                  WARPVET_CHANNEL_GATE=$<STREQUAL:${gate},channel> WARPVET_ERASES=$<NOT:$<STREQUAL:${erase},none>>)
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
