// Stores results, and notices any that is not finite.
#pragma once

#include "recurrence/backends/chunked/job.hpp"
#include "recurrence/math/finite.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

/// A scalar gate's gradient by one warp, from its first and the steps that follow each lane's two tokens.
WARPVET_DEVICE float2 gate_gradients(float first, float2 steps) {
  const float even = first + sum_before_and_total<32>(steps.x + steps.y).x;
  return {even, even + steps.x};
}

class Writer : public FiniteCheck {
 public:
  /// One number for a token, if the chunk has it and there are such rows.
  WARPVET_DEVICE void store_scalar(const Rows& rows, const Chunk& chunk, int token, float value) {
    if (token < chunk.rows && rows.data != nullptr)
      *rows.at<float>(chunk.batch, chunk.first + token, chunk.head) = checked(value);
  }

  /// The same for each lane's two tokens.
  WARPVET_DEVICE void store_scalars(const Rows& rows, const Chunk& chunk, float2 values) {
    store_scalar(rows, chunk, 2 * lane(), values.x);
    store_scalar(rows, chunk, 2 * lane() + 1, values.y);
  }

  /// Through a band of a tile that is this warp's alone, and starts at channel `first` of the rows' `channels`.
  WARPVET_DEVICE void store_band(const Strip<Fragment>& strip, Swizzled tile, int band, const Rows& rows,
                                 const Chunk& chunk, int first, int channels) {
    __syncwarp();
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_transposed(tile, block, band, checked(pack(strip[block])));
    __syncwarp();
    // Two lanes fill a sector, and eight lanes take every other row, which the swizzle keeps in different banks.
    const int row = (lane() & 6) + lane() / 8 % 2 + lane() / 16 * 8;
    const int column = kBand * band + lane() % 2 * 8;
    const Strip<uint4> pieces =
        strip_of([&](int block) { return shared<uint4>(tile.at(row, column) + block * kBand * 128); });
    Half* to = rows.at<Half>(chunk.batch, chunk.first + row, chunk.head) + first + column;
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      if (row + kBand * block < chunk.rows && first + column < channels)
        *reinterpret_cast<uint4*>(to + block * kBand * rows.token_stride) = pieces[block];
    }
  }

  WARPVET_DEVICE void report(const Job& job, int sequence, int head) const {
    if (!all_were_finite() && !job.scrubs()) job.spoiled.add(sequence * job.problem.heads + head);
  }
};

}  // namespace warpvet::recurrence::chunked
