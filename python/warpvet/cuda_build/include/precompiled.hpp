// The part of <torch/extension.h> that kernels use. Its neural-network library would double the time of a build.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/types.h>
#pragma warpvet instantiate
