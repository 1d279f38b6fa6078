// Blackwell's kernels for one member and dtype.
#include "recurrence/sm100/gradients.cuh"
#include "recurrence/sm100/prepare.cuh"
#include "recurrence/sm100/scans.cuh"
