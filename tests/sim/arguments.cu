#include "ptx.cuh"

struct Pair {
  int first, second;
};

KERNEL scalars(double* out, signed char tiny, int word, long long wide, float single, double twice) {
  const double values[] = {double(tiny), double(word), double(wide), single, twice};
  for (int i = 0; i < 5; ++i) out[i] = values[i];
}

KERNEL pair(int* out, Pair given) { *out = given.first - given.second; }

KERNEL mapped(const __grid_constant__ TensorMap map) {}

KERNEL fill(int* out) { out[threadIdx.x] = 7; }

KERNEL __launch_bounds__(64) bounded() {}

// The mangled name holds "13add_and_scale", and so "3add".
__global__ void add_and_scale(int* out) { *out = 1; }

__global__ void overloaded(int* out) { *out = 1; }

__global__ void overloaded(float* out) { *out = 1; }
