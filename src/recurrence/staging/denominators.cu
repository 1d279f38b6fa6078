// Linear attention's normalisation:   z_t = z_(t-1) + k_t      n_t = scale q_t . z_t + epsilon      o_t = numerator /
// n_t and its backward, once the main kernels have given the numerator's dq and dk:
//   dn_t = -(q_t . dq_t) / n_t      dq_t += scale dn_t z_t      dz_(t-1) = dz_t + scale dn_t q_t      dk_t += dz_(t-1)
//
// A block has one head of one sequence, each warp a stretch of its tokens, and each lane every 32nd channel.
// Shared memory holds each stretch's sum, from which a warp finds where its own scan starts.
#include "recurrence/backends/portable/elements.cuh"
#include "recurrence/backends/portable/layout.hpp"
#include "recurrence/staging/jobs.hpp"

namespace warpvet::recurrence::staging {
namespace {

using portable::lane;
using portable::Row;
using portable::warp;

using Channels = float[portable::kMostChannels / 32];
using StretchSums = float[kKeySumWarps][portable::kMostChannels];

struct Stretch {
  __device__ explicit Stretch(const Problem& sizes)
      : problem(sizes), sequence(blockIdx.x / sizes.heads), head(blockIdx.x % sizes.heads) {
    const Span span = problem.span(sequence);
    const int each = (span.length + kKeySumWarps - 1) / kKeySumWarps;
    batch = span.batch;
    first = span.first + min(warp() * each, span.length);
    last = span.first + min((warp() + 1) * each, span.length);
  }

  template <class Visit>
  __device__ void each_channel(Visit visit) const {
#pragma unroll
    for (int slot = 0; slot < portable::kMostChannels / 32; ++slot) {
      if (slot * 32 >= problem.key_size) break;
      if (slot * 32 + lane() < problem.key_size) visit(slot, slot * 32 + lane());
    }
  }

  __device__ Row q(int token) const { return {problem.in.q, problem.dtype, batch, token, problem.key_head(head)}; }
  __device__ Row k(int token) const { return {problem.in.k, problem.dtype, batch, token, problem.key_head(head)}; }
  __device__ Row gradient(const Rows& rows, int token) const { return {rows, problem.dtype, batch, token, head}; }

  __device__ std::int64_t index(int token) const {
    return (std::int64_t{batch} * problem.tokens + token) * problem.heads + head;
  }

  /// Replaces each warp's sum by `start` plus those of the warps in [from, to). The whole block calls it.
  __device__ void exchange(StretchSums& sums, Channels& own, const View& start, int from, int to) const {
    each_channel([&](int slot, int channel) { sums[warp()][channel] = own[slot]; });
    __syncthreads();
    each_channel([&](int slot, int channel) {
      own[slot] = portable::load(start, start.index(sequence, 0, head, channel));
      for (int other = from; other < to; ++other) own[slot] += sums[other][channel];
    });
    __syncthreads();
  }

  /// z before this warp's first token.
  __device__ void find_key_sum(StretchSums& sums, const View& initial, Channels& z) const {
    for (int token = first; token < last; ++token) {
      const Row key = k(token);
      each_channel([&](int slot, int channel) { z[slot] += key[channel]; });
    }
    exchange(sums, z, initial, 0, warp());
  }

  __device__ void write(const View& view, const Channels& values) const {
    each_channel(
        [&](int slot, int channel) { portable::store(view, view.index(sequence, 0, head, channel), values[slot]); });
  }

  const Problem& problem;
  int sequence, head, batch, first, last;
};

}  // namespace

extern "C" __global__ void __launch_bounds__(kKeySumWarps * 32) denominators(const __grid_constant__ KeySumJob job) {
  __shared__ StretchSums sums;
  const Stretch stretch(job.problem);
  Channels z = {};
  stretch.find_key_sum(sums, job.initial_sum, z);
  for (int token = stretch.first; token < stretch.last; ++token) {
    const Row q = stretch.q(token), k = stretch.k(token);
    float product = 0;
    stretch.each_channel([&](int slot, int channel) {
      z[slot] += k[channel];
      product += q[channel] * job.problem.scale * z[slot];
    });
    product = portable::warp_sum(product);
    if (lane() == 0) job.denominators[stretch.index(token)] = product + static_cast<float>(kDenominatorEpsilon);
  }
  if (warp() == kKeySumWarps - 1) stretch.write(job.final_sum, z);
}

extern "C" __global__ void __launch_bounds__(kKeySumWarps * 32)
    denominators_backward(const __grid_constant__ KeySumJob job) {
  __shared__ StretchSums sums;
  const Stretch stretch(job.problem);
  Channels z = {}, d_z = {};
  stretch.find_key_sum(sums, job.initial_sum, z);
  for (int token = stretch.first; token < stretch.last; ++token) {
    const Row q = stretch.q(token), k = stretch.k(token), d_q = stretch.gradient(job.d_q, token);
    float product = 0;
    stretch.each_channel([&](int, int channel) { product += q[channel] * d_q[channel]; });
    const float scaled = -portable::warp_sum(product) / job.denominators[stretch.index(token)] * job.problem.scale;
    if (lane() == 0) job.d_denominators[stretch.index(token)] = scaled;
    stretch.each_channel([&](int slot, int channel) {
      z[slot] += k[channel];
      d_z[slot] += scaled * q[channel];
      d_q.set(channel, d_q[channel] + scaled * z[slot]);
    });
  }
  stretch.exchange(sums, d_z, job.final_sum, warp() + 1, kKeySumWarps);
  for (int token = stretch.last - 1; token >= stretch.first; --token) {
    const Row q = stretch.q(token), d_k = stretch.gradient(job.d_k, token);
    const float scaled = job.d_denominators[stretch.index(token)];
    stretch.each_channel([&](int slot, int channel) {
      d_z[slot] += scaled * q[channel];
      d_k.set(channel, d_k[channel] + d_z[slot]);
    });
  }
  if (warp() == 0) stretch.write(job.d_initial_sum, d_z);
}

}  // namespace warpvet::recurrence::staging
