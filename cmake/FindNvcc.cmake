# Sets WARPVET_NVCC and WARPVET_CUDA_INCLUDE: from PATH, else from NVIDIA's wheels in the building Python.
set(wheel_bin "")
if(Python_EXECUTABLE)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import nvidia; print(';'.join(p + '/cu13/bin' for p in nvidia.__path__))"
    OUTPUT_VARIABLE wheel_bin OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

function(is_cuda_13 result candidate)
  execute_process(COMMAND "${candidate}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(NOT banner MATCHES "release 13\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(WARPVET_NVCC nvcc PATHS ${wheel_bin} VALIDATOR is_cuda_13 NO_CACHE)
if(WARPVET_NVCC)
  file(REAL_PATH "${WARPVET_NVCC}" real_nvcc)
  cmake_path(GET real_nvcc PARENT_PATH cuda_bin)
  find_path(WARPVET_CUDA_INCLUDE cuda.h HINTS "${cuda_bin}/../include" NO_CACHE)
endif()
