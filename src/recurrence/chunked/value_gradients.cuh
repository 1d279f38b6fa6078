// dv = w * dY and dw = v * dY. The reverse scan left dY where dv belongs, and it has been loaded from there.
#pragma once

#include "recurrence/chunked/loader.cuh"
#include "recurrence/chunked/writer.cuh"

namespace warpvet::recurrence::chunked {

/// Rounded once, as the product in fp32 would be.
WARPVET_DEVICE Packed operator*(Packed a, const Packed& b) {
  WARPVET_UNROLLED (int at = 0; at < 4; ++at)
    asm("mul.rn." WARPVET_TYPE "x2 %0, %0, %1;" : "+r"(a.word[at]) : "r"(b.word[at]));
  return a;
}

/// Eight lanes take a token's 64 channels of a slab.
WARPVET_DEVICE void write_value_gradients(const Job& job, const Chunk& chunk, const Factors& factors, Team team) {
  const int slabs = job.problem.value_size / kSlab;
  const int channel = team.thread % 8 * 8;
  Writer writer;
#pragma unroll 1
  for (int token = team.thread / 8; token < kChunk; token += team.threads / 8) {
    const auto pieces = [&](const Rows& rows) {
      return reinterpret_cast<Packed*>(rows.at<Half>(chunk.batch, chunk.first + token, chunk.head) + channel);
    };
    constexpr int kSlabPieces = kSlab / 8;
    Packed v[2] = {};
    Packed w[2] = {};
    WARPVET_UNROLLED (int slab = 0; slab < 2; ++slab) {
      if (slab >= slabs || token >= chunk.rows) break;
      v[slab] = pieces(job.problem.in.v)[kSlabPieces * slab];
      if constexpr (kErase == Erase::channel) w[slab] = pieces(job.problem.in.w)[kSlabPieces * slab];
    }
    float d_beta = 0;
    WARPVET_UNROLLED (int slab = 0; slab < 2; ++slab) {
      if (slab >= slabs || token >= chunk.rows) break;
      const auto d_y = shared<Packed>(tile_at<Swizzled>(job.places.d_y).slab(slab).at(token, channel));
      if constexpr (kErase == Erase::channel) {
        pieces(job.d_in.v)[kSlabPieces * slab] = writer.checked(d_y * w[slab]);
        pieces(job.d_in.w)[kSlabPieces * slab] = writer.checked(d_y * v[slab]);
      } else {
        pieces(job.d_in.v)[kSlabPieces * slab] =
            writer.checked(pack(unpack(d_y) * Square::filled(factors.beta[token])));
        WARPVET_UNROLLED (int at = 0; at < 8; ++at) d_beta = fmaf(unpack(d_y)[at], unpack(v[slab])[at], d_beta);
      }
    }
    if constexpr (kErase == Erase::scalar) {
      d_beta = sum_of_lanes<8>(d_beta);
      if (channel == 0) shared<TokenSums>(job.places.token_sums).beta_by_value[token] = d_beta;
    }
  }
  writer.report(job, chunk.sequence, chunk.head);
}

}  // namespace warpvet::recurrence::chunked
