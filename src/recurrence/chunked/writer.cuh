// Stores results, and notices any that is not finite.
#pragma once

#include "recurrence/chunked/tiles.cuh"

namespace warpvet::recurrence::chunked {

class Writer {
 public:
  WARPVET_DEVICE void store(float* to, float value) {
    witness_ = fmaf(value, 0.0F, witness_);
    *to = value;
  }

  WARPVET_DEVICE void store(Half* to, uint4 piece) {
    const u32 words[] = {piece.x, piece.y, piece.z, piece.w};
    WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
      asm("fma.rn." WARPVET_TYPE "x2 %0, %1, %2, %0;" : "+r"(half_witnesses_) : "r"(words[at]), "r"(0));
    }
    *reinterpret_cast<uint4*>(to) = piece;
  }

  /// Copies out a band of a tile, which this warp alone wrote. The tile starts at channel `first` of the rows.
  WARPVET_DEVICE void copy_band(Swizzled tile, int band, const Rows& rows, const Chunk& chunk, int first = 0) {
    __syncwarp();
    // Two lanes fill a sector, and eight lanes take every other row, which the swizzle keeps in different banks.
    const int row = (lane() & 6) + lane() / 8 % 2 + lane() / 16 * 8;
    const int column = kBand * band + lane() % 2 * 8;
    Half* to = rows.at<Half>(chunk.batch, chunk.first + row, chunk.head) + first + column;
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      const uint4 piece = shared<uint4>(tile.at(row, column) + block * kBand * 128);
      if (row + kBand * block < chunk.rows) store(to + block * kBand * rows.token_stride, piece);
    }
  }

  /// The same, from registers. It overwrites the band of the tile on the way.
  WARPVET_DEVICE void store_band(const Strip<Square>& strip, Swizzled tile, int band, const Rows& rows,
                                 const Chunk& chunk, int first = 0) {
    __syncwarp();
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) store_transposed(tile, block, band, pack(strip[block]));
    copy_band(tile, band, rows, chunk, first);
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
