// gradients: a persistent grid over chunks, heads and parts of K, which writes each gradient once.
//
//   M = lower(dO U^T)      N = -strictlower(dY U^T), the inverse's whole VJP      S dO^T      S dY^T      dS' U^T
//
// and from those dq, dk, db and dg as in math/key_gradients.cuh, and dv and dw from dY.
//
// Warps:  a warpgroup for each slab of the part, sixteen channels to a warp. The first also makes M, and the last N.
//         Then one that helps, as in chunked/gradient_helpers.cuh.
//
//           workers      products and dv, by slabs   | M, N | key gradients       | the next round's products
//           value warp   the later slabs             | the next round's first     | its later slabs
//           key warps    q, k, g, b in               |                            | dq, dk, dg, db out; the next in
#pragma once

#include "recurrence/backends/chunked/gradient_workers.cuh"
#include "recurrence/device/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

WARPVET_DEVICE void differentiate_band(const Job& job, int band) {
  // A lone warpgroup makes both M and N. Of two that have only M to make, the second's goes unused.
  constexpr int kMatrices = kErases && kPartSlabs == 1 ? 2 : 1;
  GradientTiles& tiles = gradient_tiles();
  const int slab = band / kBlocks;
  ValuePosition at;
  for (Rounds round(job); round; round.advance()) {
    KeyGradients sums{};
    Strip<Fragment> pairs[kMatrices] = {};
    Fragment overlap{};
    ScaledValues values;
    Mbarrier(tiles.factors_filled).wait(round.number);
#pragma unroll 1
    for (int left = job.value_slabs; left > 0; --left, at.advance()) {
      const auto& stage = tiles.stages[at.index];
      const auto update = value_terms(view(stage.update));
      const auto state = view(stage.state).slab(slab).rows();
      Mbarrier(tiles.filled[at.index]).wait(at.round);
      if constexpr (kErases) pin(sums.de);
      begin(pairs, sums.dq, sums.c);
      WARPVET_UNROLLED (int matrix = 0; matrix < kMatrices; ++matrix)
        product(pairs[matrix], true, (kErases && matrix + slab == 1 ? view(stage.d_y) : view(stage.d_o)).columns(),
                update);
      product(sums.dq, true, state, view(stage.d_o).columns());
      if constexpr (kErases) product(sums.de, true, state, view(stage.d_y).columns());
      product(sums.c, true, view(stage.d_state).slab(slab).rows(), update);
      commit();
      values.take(job, round, stage, job.value_slabs - left);
      add_state_overlap(overlap, view(stage.state), view(stage.d_state), band);
      await(pairs, sums.dq, sums.c);
      if constexpr (kErases) pin(sums.de);
      Mbarrier(tiles.emptied[at.index]).arrive_as_warp();
    }
    WARPVET_UNROLLED (int matrix = 0; matrix < kMatrices; ++matrix) {
      if (kErases || slab == 0)
        store_pair_gradients(job, round.key_tiles(), kErases && matrix + slab == 1, band % kBlocks, pairs[matrix]);
    }
    Mbarrier(tiles.values_done).arrive_as_warp();
    Mbarrier(tiles.values_done).wait(round.number);
    finish_round(job, round, band, sums, diagonal_shares(overlap), values);
  }
}

WARPVET_DEVICE void find_gradients(const Job& job) {
  if (job.is_idle()) return;
  clear_padding(job);
  if (threadIdx.x == 0) init_gradient_barriers(kBlocks - 1, 0);
  take_roles<kBlockSlabs, kErase == Erase::channel || kCarriesBeta ? 40 : 56>(
      kPartBands, [&](int band) { differentiate_band(job, band); }, [&](Team team) { help_with_gradients(job, team); });
}

}  // namespace warpvet::recurrence::sm90
