// thin_scan and thin_states: the forward scans of fused/scan.cuh, for a block that has one slab of V.
//
// A record takes longer than such a block's step, and the block has a warpgroup to spare. So two make the records in
// turn, A as well as T, and each loads its own chunks.
//
//   helpers         in, A, T: 0     | in, A, T: 2     | in, A, T: 4
//   other helpers   in, A, T: 1              | in, A, T: 3     | in, A, T: 5
//   workers                         | 0      | 1      | 2      | 3
#pragma once

#include "recurrence/backends/fused/scan.cuh"

namespace warpvet::recurrence::sm90 {

template <Pass kPass>
WARPVET_DEVICE void scan_thinly(const Job& job) {
  // A block of three warpgroups starts with 168 registers a thread.
  constexpr int kHelpersRegisters = 144, kWorkersRegisters = 3 * 168 - 2 * kHelpersRegisters;
  const auto find_item = [&] { return WorkItem<Direction::forward>(job, kPass); };
  if (!find_item().exists()) return;
  if (threadIdx.x == 0) Stage<Direction::forward, Ring::thin>::init_ring(kBlocks, kBlocks);
  __syncthreads();
  if (warp_index() < kBlocks) {
    claim_registers<kWorkersRegisters>();
    fused::scan_band<kPass, Ring::thin>(job, find_item(), warp_index());
  } else {
    give_up_registers<kHelpersRegisters>();
    fused::prepare_stages<kPass, true, Ring::thin>(job, find_item(), Team::of_warpgroup(), warp_index() / kBlocks - 1);
  }
}

}  // namespace warpvet::recurrence::sm90
