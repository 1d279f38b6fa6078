// The kernels of Hopper and of Blackwell, for one Config and dtype. An architecture's kernels.cu first includes its own
// cores, `undecayed_pairs` and `find_gradients`. A kernel cannot be a template and keep its plain name, so the
// preprocessor leaves out those that a Config lacks.
#pragma once

#include "recurrence/backends/chunked/join.cuh"
#include "recurrence/backends/chunked/prepare.cuh"
#include "recurrence/backends/fused/scan.cuh"

#define WARPVET_FUSES (WARPVET_KEYS <= 128)

#if WARPVET_FUSES && WARPVET_CHANNEL_GATE
#include "recurrence/backends/fused/channel_backward.cuh"
#include "recurrence/backends/fused/channel_scan.cuh"
#elif WARPVET_FUSES
#include "recurrence/backends/fused/backward.cuh"
#endif

namespace warpvet::recurrence::fused {

static_assert(kConfig.fuses() == WARPVET_FUSES && kConfig.has_channel_gate() == WARPVET_CHANNEL_GATE);

WARPVET_KERNEL(forward_scan) { scan<Direction::forward, Pass::results>(job); }
WARPVET_KERNEL(forward_states) { scan<Direction::forward, Pass::states>(job); }
WARPVET_KERNEL(reverse_states) { scan<Direction::reverse, Pass::states>(job); }

#if WARPVET_BLOCK_SLABS > 1
WARPVET_KERNEL(reverse_scan) { scan<Direction::reverse, Pass::results>(job); }
WARPVET_KERNEL(gradients) { WARPVET_ARCHITECTURE::find_gradients(job); }
#endif

#if WARPVET_CHANNEL_GATE || !WARPVET_FUSES
extern "C" __global__ __launch_bounds__(kWarpgroup, kPreparingBlocks) void prepare(const __grid_constant__ Job job) {
  prepare_chunk(job, WARPVET_ARCHITECTURE::undecayed_pairs);
}
#endif

#if WARPVET_FUSES
WARPVET_KERNEL(backward) { scan_and_differentiate(job); }
#else
extern "C" __global__ __launch_bounds__(kJoiningThreads) void join(const __grid_constant__ Job job) { join_parts(job); }
#endif

#if WARPVET_FUSES && WARPVET_CHANNEL_GATE
WARPVET_KERNEL(channel_scan) { prepare_and_scan(job); }
#endif

}  // namespace warpvet::recurrence::fused
