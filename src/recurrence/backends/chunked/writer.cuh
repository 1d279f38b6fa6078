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

/// As one store and with no branch. The compiler would split it into words.
WARPVET_DEVICE void store_piece(void* to, const Packed& piece, bool exists = true) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
               "r"(piece.word[0]), "r"(piece.word[1]), "r"(piece.word[2]), "r"(piece.word[3]), "r"(int{exists})
               : "memory");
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

  /// Leaves a band of channels in a band of a tile that is this warp's alone.
  WARPVET_DEVICE void leave_band(const Strip<Fragment>& strip, Swizzled tile, int band) {
    __syncwarp();
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_transposed(tile, block, band, checked(pack(strip[block])));
  }

  /// The same, and takes it back as pieces of tokens' rows.
  WARPVET_DEVICE Strip<Packed> turn_band(const Strip<Fragment>& strip, Swizzled tile, int band) {
    leave_band(strip, tile, band);
    __syncwarp();
    const u32 first = tile.at(piece_row(), kBand * band + piece_column());
    return strip_of([&](int block) { return shared<Packed>(first + block * kBand * 128); });
  }

  /// The band starts at channel `first` of the rows' `channels`.
  WARPVET_DEVICE static void store_band(const Strip<Packed>& pieces, const Rows& rows, const Chunk& chunk, int first,
                                        int channels) {
    const int row = piece_row(), channel = first + piece_column();
    Half* to = rows.at<Half>(chunk.batch, chunk.first + row, chunk.head) + channel;
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_piece(to + block * kBand * rows.token_stride, pieces[block],
                  row + kBand * block < chunk.rows && channel < channels);
  }

  WARPVET_DEVICE void report(const Job& job, int sequence, int head) const {
    if (!all_were_finite() && !job.scrubs()) job.spoiled.add(sequence * job.problem.heads + head);
  }

 private:
  // Two lanes fill a sector, and eight lanes take every other row, which the swizzle keeps in different banks.
  WARPVET_DEVICE static int piece_row() { return (lane() & 6) + lane() / 8 % 2 + lane() / 16 * 8; }
  WARPVET_DEVICE static int piece_column() { return lane() % 2 * 8; }
};

}  // namespace warpvet::recurrence::chunked
