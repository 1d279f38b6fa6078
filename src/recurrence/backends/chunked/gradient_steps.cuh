// The steps of the gradients that follow the large products, for one part of K of one chunk.
#pragma once

#include <type_traits>

#include "recurrence/backends/chunked/writer.cuh"
#include "recurrence/math/channel_gradients.cuh"
#include "recurrence/math/pairs.cuh"

namespace warpvet::recurrence::chunked {

inline constexpr int kPartBands = kPartSlabs * kBlocks;

WARPVET_DEVICE KeyBandTiles key_band_tiles(const KeySide<kPartSlabs>& keys, Blocked pair_gradients,
                                           const Factors& factors, TokenSums& sums, int rows,
                                           float* carried_erasing = nullptr) {
  return {view(keys.q), view(keys.k), view(keys.g), view(keys.b), pair_gradients, factors, sums, rows, carried_erasing};
}

/// A band of dO U^T becomes one of M, and a band of dY U^T one of N.
WARPVET_DEVICE void store_pair_gradients(const Job& job, const KeyBandTiles& tiles, bool is_erasing, int band,
                                         const Strip<Fragment>& product) {
  const Factors& factors = tiles.factors;
  const auto by_token = [&](const float* values) { return Fragment::by_row(values + kBand * band); };
  Fragment row = by_token(is_erasing ? factors.key_norm : factors.query_norm) *
                 Fragment::filled(is_erasing ? -1.0F : job.problem.scale);
  if (may_carry_beta() && is_erasing) row = without_carried(row, by_token(factors.beta));
  const Diagonal diagonal = is_erasing || kDecays ? Diagonal::dropped : Diagonal::kept;
  const LowerBand pairs = LowerBand::of(product, band);
  const Fragment lifted = kGate == Gate::scalar ? Lift::of_pairs(factors, tiles.rows).raised(row) : row;
  weigh_pairs(pairs, band, lifted, factors, diagonal).for_packed(band, [&](int block, const Packed& packed) {
    store(tiles.pair_gradients.slab(is_erasing ? 1 : 0), band, block, packed);
  });
  const auto store_diagonal = [&](float* to, const Fragment& own) {
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
      if (Fragment::is_on_diagonal(at)) to[kBand * band + Fragment::row(at)] = own[at];
    }
  };
  if (kDecays && !is_erasing) store_diagonal(tiles.sums.diagonal, pairs.own * row * columns(factors.key_norm, band));
  if (may_carry_beta() && is_erasing)
    store_diagonal(tiles.carried_erasing, without_carried(by_token(factors.erasing), by_token(factors.beta)));
}

WARPVET_DEVICE float sum_of_bands(const float (&shares)[kMostBands][kChunk], int token) {
  float sum = 0;
  WARPVET_UNROLLED (int band = 0; band < kPartBands; ++band) sum += shares[band][token];
  return sum;
}

/// By the block's first warps, once M and N are complete. The gradients take the places of the inputs. Where K has
/// several parts, `join` does l2norm's backward, from the `part_sums` of them all.
WARPVET_DEVICE void find_key_gradients(const Job& job, const KeyBandTiles& tiles, PartSums* part_sums, int band,
                                       KeyGradients& sums, float2 overlap, Writer& writer) {
  using Band = std::conditional_t<kGate == Gate::channel, ChannelKeyBand, ScalarKeyBand>;
  constexpr int kThreads = 32 * kPartBands;
  const bool normalises = job.problem.normalises;
  TokenSums& dots = tiles.sums;
  Band(tiles, job.problem, band, sums, writer).differentiate(overlap);
  if (normalises) {
    sync(Barrier::key_bands, kThreads);
    if (const int token = threadIdx.x % kChunk; threadIdx.x < 2 * kChunk) {
      const bool is_query = threadIdx.x < kChunk;
      auto& shares = is_query ? dots.query_dot : dots.key_dot;
      const float norm = (is_query ? tiles.factors.query_norm : tiles.factors.key_norm)[token];
      float* to = kKeyParts == 1 ? shares[0] : is_query ? part_sums->along_query : part_sums->along_key;
      to[token] = sum_of_bands(shares, token) * norm * norm;
    }
    if constexpr (kKeyParts == 1) sync(Barrier::key_bands, kThreads);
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
  write(sums.dq, tiles.q, dots.query_dot[0]);
  write(sums.c, tiles.k, dots.key_dot[0]);
}

/// Adds up the bands' shares. The team's first warp takes beta, and its second a scalar gate.
WARPVET_DEVICE void write_token_gradients(const Job& job, const Chunk& chunk, const TokenSums& sums,
                                          PartSums* part_sums, Team team, Writer& writer) {
  const auto write = [&](const Rows& rows, float* share, float2 values) {
    if constexpr (kKeyParts == 1) writer.store_scalars(rows, chunk, values);
    if constexpr (kKeyParts > 1) reinterpret_cast<float2*>(share)[lane()] = values;
  };
  if (kErase == Erase::scalar && team.thread / 32 == 0) {
    const auto beta = [&](int token) { return sum_of_bands(sums.beta, token) + sums.beta_by_value[token]; };
    write(job.d_in.b, part_sums->beta, {beta(2 * lane()), beta(2 * lane() + 1)});
  } else if (kGate == Gate::scalar && team.thread / 32 == 1) {
    const float first = sum_of_lanes<32>(lane() < kPartBands ? sums.first_gate[lane()] : 0.0F);
    const float2 steps{sum_of_bands(sums.gate_step, 2 * lane()), sum_of_bands(sums.gate_step, 2 * lane() + 1)};
    write(job.d_in.g, part_sums->gate, gate_gradients(first, steps));
  }
}

}  // namespace warpvet::recurrence::chunked
