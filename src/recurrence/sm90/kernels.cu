// Hopper's kernels for one member and dtype.
#include "recurrence/sm90/gradients.cuh"
#include "recurrence/sm90/prepare.cuh"
#include "recurrence/sm90/scans.cuh"
