// The steps of `gradients` that follow its large products, by the warps that have a band of keys each.
#pragma once

#include "recurrence/backends/chunked/gradient_helpers.cuh"
#include "recurrence/math/key_gradients.cuh"
#include "recurrence/math/pairs.cuh"

namespace warpvet::recurrence::chunked {

/// A band of dO U^T becomes one of M, and a band of dY U^T one of N.
WARPVET_DEVICE void store_pair_gradients(const Job& job, const Factors& factors, bool is_erasing, int band,
                                         const Strip<Fragment>& product) {
  GradientTiles& tiles = gradient_tiles();
  const Fragment row = Fragment::by_row((is_erasing ? factors.key_norm : factors.query_norm) + kBand * band) *
                       Fragment::filled(is_erasing ? -1.0F : job.problem.scale);
  const Diagonal diagonal = is_erasing || kDecays ? Diagonal::dropped : Diagonal::kept;
  store(view(tiles.pair_gradients).slab(is_erasing ? 1 : 0), band,
        pack(weigh_pairs(product, band, row, factors, diagonal)));
  if (!kDecays || is_erasing) return;
  const Fragment own = own_block(product, band) * row * columns(factors.key_norm, band);
  WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
    if (Fragment::row(at) == Fragment::column(at)) tiles.sums.diagonal[kBand * band + Fragment::row(at)] = own[at];
  }
}

/// All that follows the large products. M and N are complete. dq and dk take the places of q and k. Where K has several
/// parts, `join` does l2norm's backward, which needs them all.
WARPVET_DEVICE void write_key_gradients(const Job& job, const Rounds& round, int band, KeyGradients& sums,
                                        float2 overlap) {
  constexpr int kThreads = 32 * kPartBands;
  GradientTiles& tiles = gradient_tiles();
  const bool normalises = job.problem.normalises;
  const Factors& factors = round.factors();
  TokenSums& dots = tiles.sums;
  Writer writer;
  Mbarrier(tiles.keys_filled).wait(round.number);
  KeyBand({tiles.keys, view(tiles.pair_gradients), factors, dots}, normalises, band, sums, writer)
      .differentiate(overlap);
  if (normalises) {
    sync(Barrier::workers, kThreads);
    if (const int token = threadIdx.x % kChunk; threadIdx.x < 2 * kChunk) {
      const bool is_query = threadIdx.x < kChunk;
      auto& shares = is_query ? dots.query_dot : dots.key_dot;
      const float norm = (is_query ? factors.query_norm : factors.key_norm)[token];
      float* to = kKeyParts == 1 ? shares[0] : is_query ? round.part_sums().along_query : round.part_sums().along_key;
      to[token] = sum_of_bands(shares, token) * norm * norm;
    }
    if constexpr (kKeyParts == 1) sync(Barrier::workers, kThreads);
  }
  const auto write = [&](Strip<Fragment>& gradient, Swizzled tile, const float* along_itself) {
    if (kKeyParts == 1 && normalises) {
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        gradient[block] -= unpack(load_transposed(tile, block, band)) * columns(along_itself, block);
      }
    }
    __syncwarp();
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_transposed(tile, block, band, writer.checked(pack(gradient[block])));
  };
  write(sums.dq, view(tiles.keys.q), dots.query_dot[0]);
  write(sums.c, view(tiles.keys.k), dots.key_dot[0]);
  fence_for_async();
  Mbarrier(tiles.keys_done).arrive_as_warp();
  // For a scalar beta the helpers do it. They have too few registers for w as well.
  if constexpr (kErase == Erase::channel)
    write_value_gradients(job, round, {static_cast<int>(threadIdx.x), kThreads}, writer);
  writer.report(job, round.chunk.sequence, round.chunk.head);
  sync(Barrier::workers, kThreads);
}

}  // namespace warpvet::recurrence::chunked
