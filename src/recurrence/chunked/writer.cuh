// Stores results, and notices any that is not finite.
#pragma once

#include "recurrence/chunked/tiles.cuh"

namespace warpvet::recurrence::chunked {

class Writer {
 public:
  WARPVET_DEVICE float checked(float value) {
    witness_ = fmaf(value, 0.0F, witness_);
    return value;
  }

  WARPVET_DEVICE Packed checked(Packed packed) {
    WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
      asm("fma.rn." WARPVET_TYPE "x2 %0, %1, %2, %0;" : "+r"(half_witnesses_) : "r"(packed.word[at]), "r"(0));
    }
    return packed;
  }

  /// One number for a token, if the chunk has it.
  WARPVET_DEVICE void store_scalar(const Rows& rows, const Chunk& chunk, int token, float value) {
    if (token < chunk.rows) *rows.at<float>(chunk.batch, chunk.first + token, chunk.head) = checked(value);
  }

  /// A scalar gate's gradient by one warp, from its first and the steps that follow each lane's two tokens.
  WARPVET_DEVICE void store_gates(const Rows& rows, const Chunk& chunk, float first, float2 steps) {
    const float even = first + sum_before_and_total<32>(steps.x + steps.y).x;
    store_scalar(rows, chunk, 2 * lane(), even);
    store_scalar(rows, chunk, 2 * lane() + 1, even + steps.x);
  }

  /// Through a band of a tile that is this warp's alone, and starts at channel `first` of the rows.
  WARPVET_DEVICE void store_band(const Strip<Square>& strip, Swizzled tile, int band, const Rows& rows,
                                 const Chunk& chunk, int first) {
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
      if (row + kBand * block < chunk.rows)
        *reinterpret_cast<uint4*>(to + block * kBand * rows.token_stride) = pieces[block];
    }
  }

  WARPVET_DEVICE void report(const Job& job, int sequence, int head) const {
    if (witness_ == 0 && (half_witnesses_ & 0x7FFF7FFF) == 0) return;
    int* flag = job.spoiled + std::int64_t{sequence} * job.problem.heads + head;
    asm volatile("st.relaxed.gpu.b32 [%0], 1;" ::"l"(flag) : "memory");
  }

 private:
  // Zero times a finite value is zero, and times any other is NaN.
  float witness_ = 0;
  u32 half_witnesses_ = 0;
};

}  // namespace warpvet::recurrence::chunked
