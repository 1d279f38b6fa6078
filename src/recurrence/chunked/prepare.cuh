// prepare: a block for each chunk and head.
//
//   A_ij = scale sum_d q_id k_jd D_ijd (i >= j)      L_ij = sum_d e_id k_jd D_ijd (i > j)      T = (I + L)^-1
//
// Warps:  four, with sixteen tokens i each. The last also gathers the scalars.
// Shared: q | k | g | b | Factors | Erasures | two BlockExchanges, as far as the member has them.
// Global: writes the chunk's Record.
#pragma once

#include "recurrence/chunked/channel_pairs.cuh"
#include "recurrence/chunked/inverse.cuh"
#include "recurrence/chunked/loader.cuh"
#include "recurrence/chunked/pairs.cuh"

namespace warpvet::recurrence::chunked {

inline constexpr int kPreparingThreads = 32 * kBlocks;
/// On a multiprocessor, where one loads while another works.
inline constexpr int kPreparingBlocks = kGate == Gate::channel ? 2 : 4;

/// One warp takes the scalar gates and betas, two tokens to a lane.
WARPVET_DEVICE void gather_scalars(const Job& job, const Chunk& chunk) {
  auto& factors = shared<Factors>(job.places.record);
  const auto scalar = [&](const Rows& rows, int token) {
    return token < chunk.rows ? *rows.at<float>(chunk.batch, chunk.first + token, chunk.head) : 0.0F;
  };
  const int token = 2 * lane();
  if constexpr (kErase == Erase::scalar) {
    factors.beta[token] = scalar(job.problem.in.b, token);
    factors.beta[token + 1] = scalar(job.problem.in.b, token + 1);
  }
  if constexpr (kGate == Gate::scalar) {
    // Below this the decay is zero in fp32 all the same, and the sum would swallow the gates that follow.
    constexpr float kLeast = -150;
    const auto gate = [&](int at) {
      const float g = scalar(job.problem.in.g, at) * kLog2E;
      return g < kLeast ? kLeast : g;
    };
    const float first = gate(token);
    const float second = gate(token + 1);
    const float through_first = sum_before_and_total<32>(first + second).x + first;
    factors.log2_decay[token] = through_first;
    factors.log2_decay[token + 1] = through_first + second;
  }
}

/// A thread takes one row of q or of k.
WARPVET_DEVICE void measure_norms(const Job& job) {
  const bool is_key = threadIdx.x >= kChunk;
  const int token = threadIdx.x % kChunk;
  float norm = 1;
  if (job.problem.normalises) {
    const auto tile = tile_at<Swizzled>(is_key ? job.places.k : job.places.q);
    Square squares{};
#pragma unroll 4
    for (int channel = 0; channel < job.problem.key_size; channel += 8) {
      const Square values = unpack(shared<Packed>(tile.at(token, channel)));
      squares += values * values;
    }
    float sum = kNormEpsilon;
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) sum += squares[at];
    norm = rsqrtf(sum);
  }
  auto& factors = shared<Factors>(job.places.record);
  (is_key ? factors.key_norm : factors.query_norm)[token] = norm;
}

WARPVET_DEVICE void record_factors(const Job& job, const Chunk& chunk) {
  const int token = threadIdx.x;
  if (token >= kChunk) return;
  const auto& from = shared<Factors>(job.places.record);
  auto& to = *reinterpret_cast<Factors*>(job.record_of(chunk));
  float since = 1;
  float until = 1;
  if constexpr (kGate == Gate::scalar) {
    since = power_of_two(from.log2_decay[token]);
    // Taken from the last real token, whose sum the padding repeats only to within a rounding.
    until = power_of_two(from.log2_decay[chunk.rows - 1] - from.log2_decay[token]);
  }
  // What the member does not use is written too, since the record is copied whole.
  const float through = kGate == Gate::scalar ? power_of_two(from.log2_decay[chunk.rows - 1]) : 1.0F;
  for (int key = token + (kGate == Gate::channel ? job.problem.key_size : 0); key < kMostKeys; key += kChunk)
    to.decay[key] = through;
  to.log2_decay[token] = kGate == Gate::scalar ? from.log2_decay[token] : 0.0F;
  to.beta[token] = kErase == Erase::scalar ? from.beta[token] : 1.0F;
  to.query_norm[token] = from.query_norm[token];
  to.key_norm[token] = from.key_norm[token];
  to.reading[token] = job.problem.scale * from.query_norm[token] * since;
  to.erasing[token] = from.key_norm[token] * since;
  to.writing[token] = from.key_norm[token] * until;
}

/// Everything that follows the products. The scalars and norms have been gathered, by any of the threads.
WARPVET_DEVICE void record_chunk(const Job& job, const Chunk& chunk, int band, const PairSums& sums) {
  sync_first(kPreparingThreads);
  record_factors(job, chunk);
  const auto& factors = shared<Factors>(job.places.record);
  const Square reading = Square::by_row(factors.query_norm + kBand * band) * Square::filled(job.problem.scale);
  store_blocked(job.record_of(chunk) + job.record.pairs, band,
                pack(weigh_pairs(sums.reading, band, reading, factors, Diagonal::kept)));
  if constexpr (kErases) {
    Square erasing = Square::by_row(factors.key_norm + kBand * band);
    if constexpr (kErase == Erase::scalar) erasing *= Square::by_row(factors.beta + kBand * band);
    record_inverse(weigh_pairs(sums.erasing, band, erasing, factors, Diagonal::dropped), band,
                   shared<Erasures>(job.places.erasures), job.record_of(chunk) + job.record.inverse);
  }
}

/// `undecayed_pairs` gives q k^T and k k^T, for a gate that has no channels.
template <class Products>
WARPVET_DEVICE void prepare_chunk(const Job& job, Products undecayed_pairs) {
  const Chunk chunk = job.chunk(blockIdx.x);
  if (chunk.rows <= 0) return;
  const int band = warp_index();
  const Mbarrier filled = mbarrier(job, 0);
  if (threadIdx.x == 0) filled.init_for_warps(kBlocks);
  __syncthreads();
  load_key_side(job, Loader(chunk, filled, {static_cast<int>(threadIdx.x), kPreparingThreads}));
  if (band == kBlocks - 1) gather_scalars(job, chunk);
  filled.wait(0);
  measure_norms(job);
  record_chunk(job, chunk, band, kGate == Gate::channel ? ChannelPairs(job, chunk, band).sum() : undecayed_pairs());
}

}  // namespace warpvet::recurrence::chunked
