// A chunk's Record, by a warpgroup whose four warps have sixteen tokens i each.
//
//   A_ij = scale sum_d q_id k_jd D_ijd (i >= j)      L_ij = sum_d e_id k_jd D_ijd (i > j)      T = (I + L)^-1
#pragma once

#include "recurrence/math/channel_pairs.cuh"
#include "recurrence/math/inverse.cuh"
#include "recurrence/math/pairs.cuh"

namespace warpvet::recurrence::chunked {

/// A lane's two tokens. Both are zero past the end of a sequence.
struct TokenScalars {
  float2 gates, betas;
};

/// By one warp. What the member does not use is written too, since the Factors are copied whole.
WARPVET_DEVICE void publish_scalars(Factors& factors, const TokenScalars& scalars) {
  float2 sums{};
  if constexpr (kGate == Gate::scalar) {
    // Below this the decay is zero in fp32 all the same, and the sum would swallow the gates that follow.
    constexpr float kLeast = -150;
    const auto bounded = [](float g) { return g * kLog2E < kLeast ? kLeast : g * kLog2E; };
    const float first = bounded(scalars.gates.x);
    const float second = bounded(scalars.gates.y);
    sums.x = sum_before_and_total<32>(first + second).x + first;
    sums.y = sums.x + second;
  }
  reinterpret_cast<float2*>(factors.log2_decay)[lane()] = sums;
  reinterpret_cast<float2*>(factors.beta)[lane()] = kErase == Erase::scalar ? scalars.betas : float2{1, 1};
}

/// A thread takes one row of q or of k.
WARPVET_DEVICE void measure_norms(Factors& factors, Swizzled q, Swizzled k, bool normalises) {
  const bool is_key = thread_in_warpgroup() >= kChunk;
  const int token = threadIdx.x % kChunk;
  float norm = 1;
  if (normalises) {
    const Swizzled tile = is_key ? k : q;
    Fragment squares{};
#pragma unroll 4
    for (int channel = 0; channel < kKeys; channel += 8) {
      const Fragment values = unpack(shared<Packed>(tile.at(token, channel)));
      squares += values * values;
    }
    float sum = kNormEpsilon;
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) sum += squares[at];
    norm = rsqrtf(sum);
  }
  (is_key ? factors.key_norm : factors.query_norm)[token] = norm;
}

/// A thread takes a token, once the scalars and norms are there. `to` may be `from`. A gate on each channel has its
/// decays from ChannelPairs.
WARPVET_DEVICE void derive_factors(Factors& to, const Factors& from, int token, int rows, float scale) {
  float since = 1;
  float until = 1;
  float through = 1;
  if constexpr (kGate == Gate::scalar) {
    since = power_of_two(from.log2_decay[token]);
    // Taken from the last real token, whose sum the padding repeats only to within a rounding.
    until = power_of_two(from.log2_decay[rows - 1] - from.log2_decay[token]);
    through = power_of_two(from.log2_decay[rows - 1]);
  }
  if (kGate != Gate::channel && token < 32) to.decay[token] = through;
  to.reading[token] = scale * from.query_norm[token] * since;
  to.erasing[token] = from.key_norm[token] * since;
  to.writing[token] = from.key_norm[token] * until;
}

/// From a band of sum_d q_id k_jd, with D_ijd in it for a gate on each channel.
WARPVET_DEVICE void record_pairs(Record& record, const Factors& factors, int band, const Strip<Fragment>& sums,
                                 float scale) {
  const Fragment row = Fragment::by_row(factors.query_norm + kBand * band) * Fragment::filled(scale);
  store_blocked(record.pairs.bytes, band, pack(weigh_pairs(sums, band, row, factors, Diagonal::kept)));
}

/// L, from the same sums of e and k, with a scalar beta left out.
WARPVET_DEVICE void publish_erasures(const Factors& factors, int band, const Strip<Fragment>& sums,
                                     Erasures& erasures) {
  Fragment row = Fragment::by_row(factors.key_norm + kBand * band);
  if constexpr (kErase == Erase::scalar) row *= Fragment::by_row(factors.beta + kBand * band);
  publish_lower(weigh_pairs(sums, band, row, factors, Diagonal::dropped), band, erasures);
}

WARPVET_DEVICE void record_inverse(Record& record, const Factors& factors, int band, const Strip<Fragment>& sums,
                                   Erasures& erasures) {
  publish_erasures(factors, band, sums, erasures);
  invert(band, erasures, record.inverse.bytes, Barrier::helpers);
}

}  // namespace warpvet::recurrence::chunked
