// dv = w * dY and dw = v * dY. The reverse scan left dY where dv belongs.
#pragma once

#include "recurrence/chunked/writer.cuh"

namespace warpvet::recurrence::chunked {

WARPVET_DEVICE void write_value_gradients(const Job& job, const Chunk& chunk, const Factors& factors, int threads,
                                          Writer& writer) {
  // So many loads are in flight before the first is used.
  constexpr int kBatch = 4;
  const int pieces = kChunk * job.problem.value_size / 8;
  const auto token_of = [](u32 piece) -> int { return piece / 8 % kChunk; };
  const auto channel_of = [](u32 piece) -> int { return piece / (8 * kChunk) * kSlab + piece % 8 * 8; };
  const auto place = [&](const Rows& rows, int piece) {
    return rows.at<Half>(chunk.batch, chunk.first + token_of(piece), chunk.head) + channel_of(piece);
  };
  const auto read = [&](const Rows& rows, int piece) {
    const bool exists = piece < pieces && token_of(piece) < chunk.rows;
    return exists ? *reinterpret_cast<const Packed*>(place(rows, piece)) : Packed{};
  };
  const auto write = [&](const Rows& rows, int piece, const Square& values) {
    const Packed packed = pack(values);
    if (token_of(piece) < chunk.rows)
      writer.store(place(rows, piece), {packed.word[0], packed.word[1], packed.word[2], packed.word[3]});
  };
#pragma unroll 1
  for (int first = threadIdx.x; first < pieces; first += kBatch * threads) {
    Packed v[kBatch];
    Packed w[kBatch];
    WARPVET_UNROLLED (int at = 0; at < kBatch; ++at) {
      v[at] = read(job.problem.in.v, first + at * threads);
      if constexpr (kErase == Erase::channel) w[at] = read(job.problem.in.w, first + at * threads);
    }
    WARPVET_UNROLLED (int at = 0; at < kBatch; ++at) {
      const int piece = first + at * threads;
      if (piece >= pieces) break;
      const int token = token_of(piece);
      const Square d_y = unpack(shared<Packed>(tile_at<Swizzled>(job.places.d_y).at(token, channel_of(piece))));
      const Square d_w = d_y * unpack(v[at]);
      if constexpr (kErase == Erase::channel) {
        write(job.d_in.v, piece, d_y * unpack(w[at]));
        write(job.d_in.w, piece, d_w);
      } else {
        write(job.d_in.v, piece, d_y * Square::filled(factors.beta[token]));
        const float sum = sum_of_lanes<8>(d_w[0] + d_w[1] + d_w[2] + d_w[3] + d_w[4] + d_w[5] + d_w[6] + d_w[7]);
        if (lane() % 8 == 0)
          shared<TokenSums>(job.places.token_sums).beta_by_value[channel_of(piece) / kSlab][token] = sum;
      }
    }
  }
}

}  // namespace warpvet::recurrence::chunked
