// Hopper's kernels for one dtype, and a member with a gate on each channel.
#include "recurrence/sm90/gradients.cuh"
#include "recurrence/sm90/prepare.cuh"
#include "recurrence/sm90/scans.cuh"

namespace warpvet::recurrence::sm90 {

WARPVET_SCAN_KERNELS(reverse_scan, scan<Direction::reverse, Pass::results, kSlabs>)

}  // namespace warpvet::recurrence::sm90
