// Blackwell's kernels for one Config and dtype.
#include "recurrence/backends/sm100/cores.cuh"
#include "recurrence/backends/sm100/gradients.cuh"
#include "recurrence/backends/sm100/prepare.cuh"
// This needs the three above.
#include "recurrence/backends/fused/kernels.cuh"
