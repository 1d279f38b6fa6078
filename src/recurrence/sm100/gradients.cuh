// gradients: a persistent grid over chunks and heads, which writes each input's gradient once.
//
//   M = lower(dO U^T)      N = -strictlower(dY U^T), the inverse's whole VJP      S dO^T      S dY^T      dS' U^T
//
// and from those dq, dk, db and dg as in chunked/key_gradients.cuh, and dv and dw from dY.
//
// Warps:  one for each band of K, which lies on the lanes; one that issues the products; three that help. The bands
//         take the sums into registers early in a round, so the next chunk's loads and products run beside the rest.
// Shared: the value side dO | dY | U | S | dS', the key side q | k | g | b, then M | N | two Factors | TokenSums.
//         dq, dk, dg and db go out through the key side.
// Tensor memory: as in GradientColumns.
#pragma once

#include "recurrence/chunked/gradient_steps.cuh"
#include "recurrence/sm100/tcgen05.cuh"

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

struct GradientPipeline : GradientColumns {
  const Job& job;

  /// It frees the value side and the sums together, so that the next products wait for the loads alone.
  Handover values_emptied;
  Handover pair_sums, state_sums;

  WARPVET_DEVICE explicit GradientPipeline(const Job& of)
      : job(of),
        values_emptied(of, kFirstFreeBarrier),
        pair_sums(of, kFirstFreeBarrier + 1),
        state_sums(of, kFirstFreeBarrier + 2) {}

  WARPVET_DEVICE int key_slabs() const { return job.problem.key_size / kSlab; }
  WARPVET_DEVICE int bands() const { return kBlocks * key_slabs(); }

  WARPVET_DEVICE void init() const {
    init_gradient_barriers(job, kLoadingWarps);
    values_emptied.init_for_warps(bands());
    pair_sums.init_for_products();
    state_sums.init_for_products();
  }

  WARPVET_DEVICE void issue_products(u32 memory) {
    const TensorCore by_token(memory, 1);
    const TensorCore by_key(memory, key_slabs());
    const auto d_o = tile_at<Swizzled>(job.places.d_o);
    const auto d_y = tile_at<Swizzled>(job.places.d_y);
    const int slabs = job.problem.value_size / kSlab;
    for (Rounds round(job); round; round.advance()) {
      values_filled(job).wait(round.number);
      fence_after_sync();
#pragma unroll 1
      for (int slab = 0; slab < slabs; ++slab) {
        by_token.product(kM, slab > 0, d_o.slab(slab).columns(), update_terms(job, slab));
        if constexpr (kErases) by_token.product(kN, slab > 0, d_y.slab(slab).columns(), update_terms(job, slab));
      }
      pair_sums.signal_after_products();
#pragma unroll 1
      for (int slab = 0; slab < slabs; ++slab) {
        const auto state = state_tile(job, job.places.state, slab).rows();
        by_key.product(kDq, slab > 0, state, d_o.slab(slab).columns());
        if constexpr (kErases) by_key.product(kDe, slab > 0, state, d_y.slab(slab).columns());
        by_key.product(kC, slab > 0, state_tile(job, job.places.d_state, slab).rows(), update_terms(job, slab));
      }
      state_sums.signal_after_products();
    }
  }

  WARPVET_DEVICE void differentiate(u32 memory, int warp) {
    const int threads = 32 * bands();
    const Lanes tokens(memory, warp % kBlocks, 1);
    const Lanes keys(memory, warp, key_slabs());
    for (Rounds round(job); round; round.advance()) {
      values_filled(job).wait(round.number);
      pair_sums.wait_as_warp();
#pragma unroll 1
      for (int matrix = warp / kBlocks; matrix < (kErases ? 2 : 1); matrix += key_slabs())
        store_pair_gradients(job, round.factors(), matrix == 1, tokens.band, tokens.load(matrix == 0 ? kM : kN));

      const float2 overlap = state_overlap(job, keys.band);
      state_sums.wait_as_warp();
      KeyGradients sums{keys.load(kDq), kErases ? keys.load(kDe) : Strip<Square>{}, keys.load(kC)};
      values_emptied.signal_as_warp();
      sync_first(threads);
      write_key_gradients(job, round, keys.band, sums, overlap);
    }
  }
};

extern "C" __global__ __launch_bounds__(384, 1) void gradients(const __grid_constant__ Job job) {
  GradientPipeline pipeline(job);
  const int warp = warp_index();
  const int bands = pipeline.bands();
  if (threadIdx.x == 0) pipeline.init();
  const TensorMemory<kTensorColumns> memory(job);
  // A block starts with 168 registers a thread, and eight bands with four helpers come to as many.
  if (warp < bands) {
    claim_registers<224>();
    pipeline.differentiate(memory.address, warp);
    memory.free(bands);
  } else {
    give_up_registers<56>();
    if (warp > bands) help_with_gradients(job, loading_team(bands), [&](int) { pipeline.values_emptied.wait(); });
    if (warp == bands && is_elected()) pipeline.issue_products(memory.address);
  }
}

}  // namespace warpvet::recurrence::sm100
