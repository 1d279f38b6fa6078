// Blackwell's kernels for one Config and dtype.
#include "recurrence/backends/sm100/gradients.cuh"
#include "recurrence/backends/sm100/prepare.cuh"
#include "recurrence/backends/sm100/scan.cuh"

namespace warpvet::recurrence::sm100 {

extern "C" __global__ __launch_bounds__(kWarpgroup, kPreparingBlocks) void prepare(const __grid_constant__ Job job) {
  prepare_chunk(job, undecayed_pairs);
}

WARPVET_KERNEL(forward_scan) { scan<Direction::forward, Pass::results>(job); }
WARPVET_KERNEL(forward_states) { scan<Direction::forward, Pass::states>(job); }
WARPVET_KERNEL(reverse_scan) { scan<Direction::reverse, Pass::results>(job); }
WARPVET_KERNEL(reverse_states) { scan<Direction::reverse, Pass::states>(job); }
WARPVET_KERNEL(gradients) { find_gradients(job); }

}  // namespace warpvet::recurrence::sm100
