// Hopper's kernels for one Config and dtype.
#include "recurrence/backends/sm90/cores.cuh"
#if WARPVET_BLOCK_SLABS > 1
#include "recurrence/backends/sm90/gradients.cuh"
#endif
// These need the two above.
#include "recurrence/backends/fused/kernels.cuh"

#if WARPVET_FUSES && WARPVET_ERASES && !WARPVET_CHANNEL_GATE
#include "recurrence/backends/sm90/summaries.cuh"
#include "recurrence/backends/sm90/thin_scan.cuh"

namespace warpvet::recurrence::sm90 {

static_assert(kConfig.pairs_summaries());

WARPVET_KERNEL(forward_summaries) { summarise(job); }

#if WARPVET_BLOCK_SLABS > 1
static_assert(kConfig.has_thin_scans());

WARPVET_KERNEL(thin_scan) { scan_thinly<Pass::results>(job); }
WARPVET_KERNEL(thin_states) { scan_thinly<Pass::states>(job); }
#endif

}  // namespace warpvet::recurrence::sm90
#endif
