// What the scans kept of a chunk, U, S and dS', where the backward holds it in shared memory.
#pragma once

#include "recurrence/chunked/loader.cuh"

namespace warpvet::recurrence::chunked {

/// Without erasing, U is v as it came.
template <class Mover>
WARPVET_DEVICE void load_update_and_state(const Job& job, const Mover& loader) {
  const Chunk& chunk = loader.chunk;
  if constexpr (kErases) {
    loader.bytes(job.places.u, job.updates + chunk.index * job.update_bytes(), job.update_bytes());
  } else {
    loader.slabs(job.places.u, all_values(job, job.v, job.problem.in.v, chunk.head));
  }
  loader.bytes(job.places.state, job.states + chunk.index * job.state_bytes(), job.state_bytes());
}

/// A slab of U's values as a product's terms.
WARPVET_DEVICE auto update_terms(const Job& job, int value_slab) {
  const int place = job.places.u + value_slab * kSlabBytes;
  if constexpr (kErases) {
    return tile_at<Blocked>(place).rows();
  } else {
    return tile_at<Swizzled>(place).columns();
  }
}

/// The tile of 64 values by K, of S^T or dS'^T.
WARPVET_DEVICE Blocked state_tile(const Job& job, int place, int value_slab) {
  return tile_at<Blocked>(place).slab(value_slab * (job.problem.key_size / kSlab));
}

/// A lane's share of rowsum(S * dS') for its two rows, which is the diagonal of a small product.
WARPVET_DEVICE float2 state_overlap(const Job& job, int band) {
  if constexpr (!kDecays) return {};
  Square product{};
#pragma unroll 1
  for (int slab = 0; slab < job.problem.value_size / kSlab; ++slab) {
    const auto band_of = [&](int place) {
      return strip_of([&](int block) { return load_transposed(state_tile(job, place, slab), block, band); });
    };
    const Strip<Packed> state = band_of(job.places.state);
    const Strip<Packed> d_state = band_of(job.places.d_state);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      product = multiply(state[block], d_state[block], product);
  }
  const int gap = Square::row(0) - Square::column(0);
  return gap == 0 ? float2{product[0], product[6]} : gap == 1 ? float2{product[1], product[7]} : float2{};
}

}  // namespace warpvet::recurrence::chunked
