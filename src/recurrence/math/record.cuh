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
    const float first = bounded_log2(scalars.gates.x);
    const float second = bounded_log2(scalars.gates.y);
    sums.x = sum_before_and_total<32>(first + second).x + first;
    sums.y = sums.x + second;
  }
  reinterpret_cast<float2*>(factors.log2_decay)[lane()] = sums;
  reinterpret_cast<float2*>(factors.beta)[lane()] = kErase == Erase::scalar ? scalars.betas : float2{1, 1};
}

/// For l2norm. A thread takes one row of q or of k.
class Norms {
 public:
  WARPVET_DEVICE explicit Norms(bool normalises) : normalises_(normalises) {}

  WARPVET_DEVICE void add(Swizzled q, Swizzled k, int channels) {
    if (!normalises_) return;
    const Swizzled tile = is_key() ? k : q;
    Fragment squares{};
#pragma unroll 4
    for (int channel = 0; channel < channels; channel += 8) {
      const Fragment values = unpack(shared<Packed>(tile.at(threadIdx.x % kChunk, channel)));
      squares += values * values;
    }
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) sum_ += squares[at];
  }

  WARPVET_DEVICE void publish(Factors& factors) const {
    (is_key() ? factors.key_norm : factors.query_norm)[threadIdx.x % kChunk] = normalises_ ? rsqrtf(sum_) : 1;
  }

 private:
  WARPVET_DEVICE static bool is_key() { return thread_in_warpgroup() >= kChunk; }

  bool normalises_;
  float sum_ = kNormEpsilon;
};

WARPVET_DEVICE void measure_norms(Factors& factors, Swizzled q, Swizzled k, bool normalises) {
  Norms norms(normalises);
  norms.add(q, k, kKeys);
  norms.publish(factors);
}

/// A band of q k^T and of k k^T on mma.sync, up to its block on the diagonal.
template <bool kReading = true, bool kErasing = kErases>
WARPVET_DEVICE PairStrips pairs_by_warp(Swizzled q, Swizzled k, int band) {
  PairStrips sums{};
  branch_on_band(band, [&](int last) {
#pragma unroll 2
    for (int term = 0; term < kKeys / kBand; ++term) {
      const Packed queries = kReading ? load(q, last, term) : Packed{},
                   erasers = kErasing ? load(k, last, term) : Packed{};
      WARPVET_UNROLLED (int block = 0; block <= last; ++block) {
        const Packed keys = load_right(k, block, term);
        if constexpr (kReading) sums.reading[block] = multiply(queries, keys, sums.reading[block]);
        if constexpr (kErasing) sums.erasing[block] = multiply(erasers, keys, sums.erasing[block]);
      }
    }
  });
  return sums;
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

/// A, into a Blocked tile, from a band of sum_d q_id k_jd, with D_ijd in it for a gate on each channel.
WARPVET_DEVICE void store_pairs(char* tile, const Factors& factors, int band, const LowerBand& sums, float scale) {
  const Fragment row = Fragment::by_row(factors.query_norm + kBand * band) * Fragment::filled(scale);
  weigh_pairs(sums, band, row, factors, Diagonal::kept).for_packed(band, [&](int block, const Packed& packed) {
    store_blocked(tile, band, block, packed);
  });
}

/// L, from the same sums of e and k, with a scalar beta left out.
WARPVET_DEVICE void publish_erasures(const Factors& factors, int band, const LowerBand& sums, Erasures& erasures) {
  Fragment row = Fragment::by_row(factors.key_norm + kBand * band);
  if constexpr (kErase == Erase::scalar) row *= Fragment::by_row(factors.beta + kBand * band);
  publish_lower(weigh_pairs(sums, band, row, factors, Diagonal::dropped), band, erasures);
}

WARPVET_DEVICE void record_inverse(Record& record, const Factors& factors, int band, const LowerBand& sums,
                                   Erasures& erasures, Barrier barrier = Barrier::helpers) {
  publish_erasures(factors, band, sums, erasures);
  invert(band, erasures, record.inverse.bytes, barrier);
}

}  // namespace warpvet::recurrence::chunked
