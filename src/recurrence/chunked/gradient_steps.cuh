// The steps of `gradients` round its large products, by the warps that have a band of keys each.
#pragma once

#include "recurrence/chunked/gradient_helpers.cuh"
#include "recurrence/chunked/key_gradients.cuh"
#include "recurrence/chunked/pairs.cuh"

namespace warpvet::recurrence::chunked {

/// A band of dO U^T becomes one of M, and a band of dY U^T one of N.
WARPVET_DEVICE void store_pair_gradients(const Job& job, const Factors& factors, bool is_erasing, int band,
                                         const Strip<Square>& product) {
  const Square row = Square::by_row((is_erasing ? factors.key_norm : factors.query_norm) + kBand * band) *
                     Square::filled(is_erasing ? -1.0F : job.problem.scale);
  const Diagonal diagonal = is_erasing || kDecays ? Diagonal::dropped : Diagonal::kept;
  store(tile_at<Blocked>(job.places.pair_gradients).slab(is_erasing ? 1 : 0), band,
        pack(weigh_pairs(product, band, row, factors, diagonal)));
  if (!kDecays || is_erasing) return;
  const Square own = own_block(product, band) * row * columns(factors.key_norm, band);
  WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
    if (Square::row(at) == Square::column(at))
      shared<TokenSums>(job.places.token_sums).diagonal[kBand * band + Square::row(at)] = own[at];
  }
}

/// All that follows the large products. M and N are complete. dq and dk take the places of q and k.
WARPVET_DEVICE void write_key_gradients(const Job& job, const Rounds& round, int band, KeyGradients& sums,
                                        float2 overlap) {
  const int threads = 32 * job.problem.key_size / kBand;
  const bool normalises = job.problem.normalises;
  const Factors& factors = round.factors();
  auto& dots = shared<TokenSums>(job.places.token_sums);
  Writer writer;
  keys_filled(job).wait(round.number);
  KeyBand(job, factors, band, sums, writer).differentiate(overlap);
  if (normalises) {
    sync_first(threads);
    if (const int token = threadIdx.x % kChunk; threadIdx.x < 2 * kChunk) {
      auto& shares = threadIdx.x < kChunk ? dots.query_dot : dots.key_dot;
      const float norm = (threadIdx.x < kChunk ? factors.query_norm : factors.key_norm)[token];
      shares[0][token] = sum_of_bands(job, shares, token) * norm * norm;
    }
    sync_first(threads);
  }
  const auto write = [&](Strip<Square>& gradient, int place, const float* along_itself) {
    const auto tile = tile_at<Swizzled>(place);
    if (normalises) {
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        gradient[block] -= unpack(load_transposed(tile, block, band)) * columns(along_itself, block);
      }
    }
    __syncwarp();
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_transposed(tile, block, band, writer.checked(pack(gradient[block])));
  };
  write(sums.dq, job.places.q, dots.query_dot[0]);
  write(sums.c, job.places.k, dots.key_dot[0]);
  writer.report(job, round.chunk.sequence, round.chunk.head);
  fence_for_async();
  keys_done(job).arrive_as_warp();
  sync_first(threads);
}

}  // namespace warpvet::recurrence::chunked
