// Hopper's kernels for one Config and dtype. A kernel cannot be a template and keep its plain name, so the preprocessor
// leaves out those that a Config lacks.
#include "recurrence/backends/chunked/join.cuh"
#include "recurrence/backends/sm90/gradients.cuh"
#include "recurrence/backends/sm90/prepare.cuh"
#include "recurrence/backends/sm90/scan.cuh"

#define WARPVET_FUSES (WARPVET_KEYS <= 128 && !WARPVET_CHANNEL_GATE)
#define WARPVET_SCANS_CHANNELS (WARPVET_KEYS <= 128 && WARPVET_CHANNEL_GATE)

#if WARPVET_FUSES
#include "recurrence/backends/sm90/backward.cuh"
#elif WARPVET_SCANS_CHANNELS
#include "recurrence/backends/sm90/channel_scan.cuh"
#endif

namespace warpvet::recurrence::sm90 {

static_assert(kFuses == WARPVET_FUSES && kConfig.scans_channels() == WARPVET_SCANS_CHANNELS);

WARPVET_KERNEL(forward_scan) { scan<Direction::forward, Pass::results>(job); }
WARPVET_KERNEL(forward_states) { scan<Direction::forward, Pass::states>(job); }
WARPVET_KERNEL(reverse_scan) { scan<Direction::reverse, Pass::results>(job); }
WARPVET_KERNEL(reverse_states) { scan<Direction::reverse, Pass::states>(job); }
WARPVET_KERNEL(gradients) { find_gradients(job); }

#if WARPVET_FUSES
WARPVET_KERNEL(backward) { scan_and_differentiate(job); }
#else
extern "C" __global__ __launch_bounds__(kWarpgroup, kPreparingBlocks) void prepare(const __grid_constant__ Job job) {
  prepare_chunk(job, undecayed_pairs);
}
#endif

#if WARPVET_SCANS_CHANNELS
WARPVET_KERNEL(channel_scan) { prepare_and_scan(job); }
#endif

#if WARPVET_KEYS > 128
extern "C" __global__ __launch_bounds__(kJoiningThreads) void join(const __grid_constant__ Job job) { join_parts(job); }
#endif

}  // namespace warpvet::recurrence::sm90
