// The kernels on mma.sync and cp.async, for one Config and dtype.
#include "recurrence/backends/chunked/join.cuh"
#include "recurrence/backends/sm80/gradients.cuh"
#include "recurrence/backends/sm80/prepare.cuh"
#include "recurrence/backends/sm80/scan.cuh"

namespace warpvet::recurrence::sm80 {

/// On one multiprocessor. The members with the fewest tiles and sums have room for a third.
constexpr int kGradientBlocks = kErases || kGate == Gate::channel ? 2 : 3;

extern "C" {
__global__ __launch_bounds__(kWarpgroup, kGate == Gate::channel ? 3 : 4) void prepare(const __grid_constant__ Job job) {
  prepare_chunk(job);
}

__global__ __launch_bounds__(kScanThreads, 1) void forward_scan(const __grid_constant__ Job job) {
  scan<Direction::forward>(job);
}

__global__ __launch_bounds__(kScanThreads, 1) void reverse_scan(const __grid_constant__ Job job) {
  scan<Direction::reverse>(job);
}

__global__ __launch_bounds__(kWarpgroup, kGradientBlocks) void gradients(const __grid_constant__ Job job) {
  find_gradients(job);
}

#if WARPVET_KEYS > 64
__global__ __launch_bounds__(kJoiningThreads) void join(const __grid_constant__ Job job) { join_parts(job); }
#endif
}

}  // namespace warpvet::recurrence::sm80
