# The recurrences as one library, which needs only the headers of core. Other projects know it as warpvet::ops.
include("${PROJECT_SOURCE_DIR}/cmake/KernelImages.cmake")

add_library(warpvet_recurrence STATIC
  approval.cpp call.cpp dispatch.cpp library.cpp
  chunked/chunked.cpp chunked/cuts.cpp chunked/places.cpp cpu/cpu.cpp cpu/token_form.cpp portable/portable.cpp staging/stage.cpp)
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
  warpvet_kernel_image(links chunked/links.cu ${any_gpu})
  warpvet_kernel_image(portable_forward portable/forward.cu ${any_gpu})
  warpvet_kernel_image(portable_backward portable/backward.cu ${any_gpu})

  # Each member's kind of gate, and kind of erase.
  set(gates channel channel scalar none channel scalar none)
  set(erases channel scalar scalar scalar none none none)
  foreach(version 90 100)
    foreach(gate erase IN ZIP_LISTS gates erases)
      if(version EQUAL 100)
        set(source kernels)
      elseif(gate STREQUAL channel)
        set(source channel_gates)
      else()
        set(source token_gates)
      endif()
      foreach(dtype bf16 f16)
        warpvet_kernel_image(sm_${version}a_${gate}_${erase}_${dtype} sm${version}/${source}.cu ARCH sm_${version}a
          DEFINES WARPVET_GATE=${gate} WARPVET_ERASE=${erase} WARPVET_DTYPE=${dtype})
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
