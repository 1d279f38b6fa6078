include_guard()

# warpvet_kernel_image(NAME SOURCE ARCH sm_90a [CODE sm_90a ...] [DEFINES A=1 ...])
#
# Compiles SOURCE to images/NAME.ptx in the build folder, and assembles that very PTX to images/NAME.fatbin, so the
# simulator runs what ships. CODE lists what the fat binary holds, by default ARCH's machine code alone.
# Only the PTX keeps its line numbers, for the simulator's reports: they would treble the machine code.
# The target warpvet_image_NAME builds both, and the PTX as images/NAME.zip.
function(warpvet_kernel_image name source)
  cmake_parse_arguments(PARSE_ARGV 2 image "" ARCH "CODE;DEFINES")
  cmake_path(ABSOLUTE_PATH source)
  set(stem "${PROJECT_BINARY_DIR}/images/${name}")
  set(shorten "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ShortenPaths.cmake")
  string(REPLACE sm_ compute_ virtual "${image_ARCH}")
  if(NOT image_CODE)
    set(image_CODE ${image_ARCH})
  endif()
  list(TRANSFORM image_CODE PREPEND "-gencode=arch=${virtual},code=")
  list(TRANSFORM image_DEFINES PREPEND -D)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/images")
  add_custom_command(
    OUTPUT "${stem}.ptx"
    COMMAND "${WARPVET_NVCC}" -ptx -lineinfo -std=c++20 -O3 -arch=${virtual} "-I${PROJECT_SOURCE_DIR}/src"
            ${image_DEFINES} -MD -MF "${stem}.d" -o "${stem}.ptx" "${source}"
    COMMAND "${CMAKE_COMMAND}" "-DPTX=${stem}.ptx" "-DROOT=${PROJECT_SOURCE_DIR}" -P "${shorten}"
    DEPENDS "${source}" "${shorten}"
    DEPFILE "${stem}.d"
    VERBATIM)
  add_custom_command(
    OUTPUT "${stem}.fatbin" "${stem}.zip"
    COMMAND "${WARPVET_NVCC}" -fatbin -Xfatbin=-compress-all -Xptxas=-suppress-debug-info ${image_CODE}
            -o "${name}.fatbin" "${name}.ptx"
    COMMAND "${CMAKE_COMMAND}" -E tar cf "${name}.zip" --format=zip "${name}.ptx"
    WORKING_DIRECTORY "${PROJECT_BINARY_DIR}/images"
    DEPENDS "${stem}.ptx"
    VERBATIM)
  add_custom_target(warpvet_image_${name} DEPENDS "${stem}.fatbin")
  set_property(GLOBAL APPEND PROPERTY WARPVET_IMAGES ${name})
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
    add_dependencies(${target} warpvet_image_${name})
  endforeach()
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/images.cpp.in" "${source}" @ONLY)
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${files}")
  target_sources(${target} PRIVATE "${source}")
endfunction()
