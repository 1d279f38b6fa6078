include_guard()

# warpvet_kernel_image(NAME SOURCE ARCH sm_90a [CODE sm_90a ...] [DEFINES A=1 ...])
#
# Compiles SOURCE to images/NAME.ptx in the build folder, and assembles that very PTX to images/NAME.fatbin, so the
# simulator runs what ships. CODE lists what the fat binary holds, by default ARCH's machine code alone.
# Only the PTX keeps its line numbers, for the simulator's reports: they would treble the machine code.
# The target warpvet_image_NAME builds both, and the PTX as images/NAME.xz.
# A NAME that has _half_ in it gives two images, with _bf16_ and _f16_ in that place. Any image with _f16 in its name is
# made from PTX for bfloat16, by FinishPtx.cmake.
function(warpvet_kernel_image name source)
  cmake_parse_arguments(PARSE_ARGV 2 image "" ARCH "CODE;DEFINES")
  cmake_path(ABSOLUTE_PATH source)
  set(folder "${PROJECT_BINARY_DIR}/images")
  set(finish "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/FinishPtx.cmake")
  set(compress "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Compress.cmake")
  string(REPLACE sm_ compute_ virtual "${image_ARCH}")
  if(NOT image_CODE)
    set(image_CODE ${image_ARCH})
  endif()
  list(TRANSFORM image_CODE PREPEND "-gencode=arch=${virtual},code=")
  list(TRANSFORM image_DEFINES PREPEND -D)
  file(MAKE_DIRECTORY "${folder}")
  set(compiled "${folder}/${name}.compiled")
  add_custom_command(
    OUTPUT "${compiled}"
    COMMAND "${WARPVET_NVCC}" -ptx -lineinfo -std=c++20 -O3 -arch=${virtual} "-I${PROJECT_SOURCE_DIR}/src"
            ${image_DEFINES} -MD -MF "${folder}/${name}.d" -o "${compiled}" "${source}"
    DEPENDS "${source}"
    DEPFILE "${folder}/${name}.d"
    VERBATIM)
  set(dtypes bf16)
  if(name MATCHES _half_)
    list(APPEND dtypes f16)
  endif()
  set(binaries "")
  foreach(dtype IN LISTS dtypes)
    string(REPLACE _half_ _${dtype}_ image ${name})
    add_custom_command(
      OUTPUT "${folder}/${image}.ptx" "${folder}/${image}.fatbin" "${folder}/${image}.xz"
      COMMAND "${CMAKE_COMMAND}" "-DPTX=${compiled}" -DOUTPUT=${image}.ptx "-DROOT=${PROJECT_SOURCE_DIR}" -P "${finish}"
      COMMAND "${WARPVET_NVCC}" -fatbin -Xfatbin=-compress-all --compress-mode=size -Xptxas=-suppress-debug-info
              ${image_CODE} -o ${image}.fatbin ${image}.ptx
      COMMAND "${CMAKE_COMMAND}" -DPTX=${image}.ptx -DOUTPUT=${image}.xz -P "${compress}"
      WORKING_DIRECTORY "${folder}"
      DEPENDS "${compiled}" "${finish}" "${compress}"
      VERBATIM)
    list(APPEND binaries "${folder}/${image}.fatbin")
    set_property(GLOBAL APPEND PROPERTY WARPVET_IMAGES ${image})
  endforeach()
  add_custom_target(warpvet_image_${name} DEPENDS ${binaries})
  set_property(GLOBAL APPEND PROPERTY WARPVET_IMAGE_TARGETS warpvet_image_${name})
endfunction()

# Gives TARGET one function of recurrence/images.hpp, which finds each image's file of this EXTENSION by its name.
function(warpvet_embed_images target function extension)
  get_property(names GLOBAL PROPERTY WARPVET_IMAGES)
  set(files "")
  set(embeddings "")
  set(lookups "")
  foreach(name IN LISTS names)
    set(file "${PROJECT_BINARY_DIR}/images/${name}.${extension}")
    string(MAKE_C_IDENTIFIER "warpvet_${extension}_${name}" symbol)
    list(APPEND files "${file}")
    string(APPEND embeddings "WARPVET_EMBED(${symbol}, \"${file}\");\n")
    string(APPEND lookups "  if (image == \"${name}\") return {${symbol}, ${symbol}_end};\n")
  endforeach()
  get_property(builders GLOBAL PROPERTY WARPVET_IMAGE_TARGETS)
  if(builders)
    add_dependencies(${target} ${builders})
  endif()
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/images.cpp.in" "${source}" @ONLY)
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${files}")
  target_sources(${target} PRIVATE "${source}")
endfunction()
