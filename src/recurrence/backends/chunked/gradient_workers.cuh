// What the warps of `gradients` that have a band of keys do beside the large products: dv and dw, and a round's end.
#pragma once

#include "recurrence/backends/chunked/gradient_helpers.cuh"

namespace warpvet::recurrence::chunked {

inline constexpr int kWorkingThreads = 32 * kPartBands;

/// Eight channels of a token's row.
WARPVET_DEVICE uint4* piece_of(const Rows& rows, const Chunk& chunk, int token, int channel) {
  return reinterpret_cast<uint4*>(rows.at<Half>(chunk.batch, chunk.first + token, chunk.head) + channel);
}

/// For a scalar beta: dv = beta dY and v . dY, from each slab while it is in its stage. A few lanes share a token.
/// Where dY came with its beta, dv is already written.
class ScaledValues {
 public:
  WARPVET_DEVICE void take(const Job& job, const Rounds& round, const GradientTiles::Stage& stage, int slab) {
    if (kErase != Erase::scalar || !round.owns(slab)) return;
    const Fragment beta = Fragment::filled(round.factors().beta[token()]);
    const int first = threadIdx.x % kLanes * 8;
    uint4* to = piece_of(job.d_in.v, round.chunk, token(), slab * kSlab + first);
    const int channels = token() < round.chunk.rows ? job.problem.value_size - slab * kSlab : 0;
#pragma unroll 2
    for (int piece = 0; piece < kSlab / 8; piece += kLanes) {
      const int channel = first + 8 * piece;
      const Fragment d_y = unpack(shared<Packed>(view(stage.d_y).at(token(), channel)));
      const Fragment v = unpack(shared<Packed>(view(stage.v).at(token(), channel)));
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) sum_ = fmaf(d_y[at], v[at], sum_);
      const Packed d_v = writer.checked(pack(d_y * beta));
      store_piece(to + piece, d_v, channel < channels && !is_carried(beta[0]));
    }
  }

  WARPVET_DEVICE void publish(const Factors& factors, TokenSums& sums) const {
    if constexpr (kErase != Erase::scalar) return;
    const float sum = sum_of_lanes<kLanes>(sum_);
    if (threadIdx.x % kLanes == 0) sums.beta_by_value[token()] = without_carried(sum, factors.beta[token()]);
  }

  Writer writer;

 private:
  static constexpr int kLanes = kWorkingThreads / kChunk;

  WARPVET_DEVICE static int token() { return threadIdx.x / kLanes; }

  float sum_ = 0;
};

/// Where w has channels, a stage has no room for it. So dv = w * dY and dw = v * dY come from L2, and eight lanes take
/// a token's slab.
WARPVET_DEVICE void write_value_gradients(const Job& job, const Rounds& round, Writer& writer) {
  // So many slabs are read before any is written, so that the reads overlap.
  constexpr int kRun = 2;
  constexpr int kStep = kKeyParts * kSlab;
  const Chunk& chunk = round.chunk;
#pragma unroll 1
  for (int token = threadIdx.x / 8; token < chunk.rows; token += kWorkingThreads / 8) {
    const auto read = [&](const Rows& rows, int channel) {
      const uint4 words = *piece_of(rows, chunk, token, channel);
      return Packed{{words.x, words.y, words.z, words.w}};
    };
    const int channels = job.problem.value_size;
#pragma unroll 1
    for (int first = round.part() * kSlab + threadIdx.x % 8 * 8; first < channels; first += kRun * kStep) {
      Packed d_y[kRun] = {}, v[kRun] = {}, w[kRun] = {};
      WARPVET_UNROLLED (int at = 0; at < kRun; ++at) {
        const int channel = first + at * kStep;
        if (channel >= channels) break;
        d_y[at] = read(job.d_y_rows, channel);
        v[at] = read(job.problem.in.v, channel);
        w[at] = read(job.problem.in.w, channel);
      }
      WARPVET_UNROLLED (int at = 0; at < kRun; ++at) {
        const int channel = first + at * kStep;
        if (channel >= channels) break;
        store_piece(piece_of(job.d_in.v, chunk, token, channel), writer.checked(d_y[at] * w[at]));
        store_piece(piece_of(job.d_in.w, chunk, token, channel), writer.checked(d_y[at] * v[at]));
      }
    }
  }
}

/// The end of a round. M and N are complete.
WARPVET_DEVICE void finish_round(const Job& job, const Rounds& round, int band, KeyGradients& sums, float2 overlap,
                                 ScaledValues& values) {
  Writer& writer = values.writer;
  Mbarrier(gradient_tiles().keys_filled).wait(round.number);
  values.publish(round.factors(), gradient_tiles().sums);
  find_key_gradients(job, round.key_tiles(), round.part_sums(), band, sums, overlap, writer);
  fence_for_async();
  Mbarrier(gradient_tiles().keys_done).arrive_as_warp();
  if constexpr (kErase == Erase::channel) write_value_gradients(job, round, writer);
  writer.report(job, round.chunk.sequence, round.chunk.head);
  sync(Barrier::workers, kWorkingThreads);
}

}  // namespace warpvet::recurrence::chunked
