// gradients: a persistent grid over chunks, heads and parts of K, which writes each gradient once.
//
//   M = lower(dO U^T)      N = -strictlower(dY U^T), the inverse's whole VJP      S dO^T      S dY^T      dS' U^T
//
// and from those dq, dk, db and dg as in math/key_gradients.cuh, and dv and dw from dY.
//
// Warps:  one for each band of the part, which lies on the lanes; one that issues the products; three that help. The
// bands
//         take the sums into registers early in a round, so the next chunk's loads and products run beside the rest.
// Tensor memory: as in GradientColumns.
#pragma once

#include "recurrence/backends/chunked/gradient_workers.cuh"
#include "recurrence/device/sm100/tcgen05.cuh"

namespace warpvet::recurrence::sm100 {

struct GradientColumns {
  static constexpr u32 kM = 0;
  static constexpr u32 kN = kM + kSumColumns;
  static constexpr u32 kDq = kN + kSumColumns;
  static constexpr u32 kDe = kDq + kSumColumns;
  static constexpr u32 kC = kDe + kSumColumns;
  static constexpr u32 kEnd = kC + kSumColumns;
  static_assert(kEnd <= kTensorColumns);
};

/// After the warps that work on bands, one issues the products and the others load.
inline constexpr int kLoadingWarps = 3;

WARPVET_DEVICE void issue_gradient_products(const Job& job, u32 memory) {
  using Columns = GradientColumns;
  const GradientTiles& tiles = gradient_tiles();
  const TensorCore by_token(memory, 1);
  const TensorCore by_key(memory, kPartSlabs);
  ValuePosition at;
  for (Rounds round(job); round; round.advance()) {
    Mbarrier(tiles.values_done).wait(round.number - 1);
#pragma unroll 1
    for (int slab = 0; slab < job.value_slabs; ++slab, at.advance()) {
      const auto& stage = tiles.stages[at.index];
      const auto update = value_terms(view(stage.update));
      const auto d_o = view(stage.d_o).columns(), d_y = view(stage.d_y).columns();
      Mbarrier(tiles.filled[at.index]).wait(at.round);
      fence_after_sync();
      by_token.product(Columns::kM, slab > 0, d_o, update);
      if constexpr (kErases) by_token.product(Columns::kN, slab > 0, d_y, update);
      by_key.product(Columns::kDq, slab > 0, view(stage.state).rows(), d_o);
      if constexpr (kErases) by_key.product(Columns::kDe, slab > 0, view(stage.state).rows(), d_y);
      by_key.product(Columns::kC, slab > 0, view(stage.d_state).rows(), update);
      Handover(tiles.emptied[at.index]).signal_after_products();
    }
    Handover(tiles.sums_ready).signal_after_products();
  }
}

WARPVET_DEVICE void differentiate_band(const Job& job, u32 memory, int warp) {
  using Columns = GradientColumns;
  const GradientTiles& tiles = gradient_tiles();
  const Lanes tokens(memory, warp % kBlocks, 1);
  const Lanes keys(memory, warp, kPartSlabs);
  Handover sums_ready(tiles.sums_ready);
  ValuePosition at;
  for (Rounds round(job); round; round.advance()) {
    Fragment overlap{};
    ScaledValues values;
    Mbarrier(tiles.factors_filled).wait(round.number);
#pragma unroll 1
    for (int left = job.value_slabs; left > 0; --left, at.advance()) {
      Mbarrier(tiles.filled[at.index]).wait(at.round);
      __syncwarp();
      values.take(job, round, tiles.stages[at.index], job.value_slabs - left);
      add_state_overlap(overlap, view(tiles.stages[at.index].state), view(tiles.stages[at.index].d_state), keys.band);
      Mbarrier(tiles.emptied[at.index]).arrive_as_warp();
    }
    sums_ready.wait_as_warp();
#pragma unroll 1
    for (int matrix = warp / kBlocks; matrix < (kErases ? 2 : 1); matrix += kPartSlabs) {
      store_pair_gradients(job, round.key_tiles(), matrix == 1, tokens.band,
                           tokens.load(matrix == 0 ? Columns::kM : Columns::kN));
    }
    KeyGradients sums{keys.load(Columns::kDq), kErases ? keys.load(Columns::kDe) : Strip<Fragment>{},
                      keys.load(Columns::kC)};
    Handover(tiles.values_done).signal_as_warp();
    sync(Barrier::workers, 32 * kPartBands);
    finish_round(job, round, keys.band, sums, diagonal_shares(overlap), values);
  }
}

WARPVET_DEVICE void find_gradients(const Job& job) {
  if (job.is_idle()) return;
  clear_padding(job);
  const int warp = warp_index();
  if (threadIdx.x == 0) {
    init_gradient_barriers(kLoadingWarps - 1, 1);
    Handover(gradient_tiles().sums_ready).init_for_products();
  }
  const u32 memory = allocate_columns<kTensorColumns>(gradient_tiles().tensor_memory);
  // A block starts with 168 registers a thread, and eight bands with four helpers come to as many.
  if (warp < kPartBands) {
    claim_registers<224>();
    differentiate_band(job, memory, warp);
    free_columns<kTensorColumns>(memory, kPartBands);
  } else {
    give_up_registers<56>();
    if (warp > kPartBands) help_with_gradients(job, Team::of_warps(kPartBands + 1, kLoadingWarps));
    if (warp == kPartBands && is_elected()) issue_gradient_products(job, memory);
  }
}

}  // namespace warpvet::recurrence::sm100
