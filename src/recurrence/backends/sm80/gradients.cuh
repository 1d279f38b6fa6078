// gradients: a block for each chunk, head and slab of K, which writes each gradient once.
//
//   M = lower(dO U^T)      N = -strictlower(dY U^T), the inverse's whole VJP      S dO^T      S dY^T      dS' U^T
//
// and from those dq, dk, db and dg as in math/key_gradients.cuh, and dv and dw from dY.
//
// Warps:  four, with sixteen tokens of M and N each, and sixteen keys. All of them load, a stage ahead:
//
//           copies   V: 0 | V: 1        | q, k, g, b  |
//           warps         | products: 0 | products: 1 | M, N | key gradients | dq, dk, dg, db out
#pragma once

#include "recurrence/backends/chunked/gradient_steps.cuh"
#include "recurrence/backends/sm80/copier.cuh"
#include "recurrence/math/warp_products.cuh"

namespace warpvet::recurrence::sm80 {

using GradientTiles = GradientStorage<kConfig>;
static_assert(sizeof(GradientTiles) <= kMostSharedBytes);

/// dv = w * dY and dw = v * dY for one slab, whose v and w wait in registers while the products run.
class ValueGradients {
 public:
  WARPVET_DEVICE ValueGradients(const Job& job, const Chunk& chunk) : job_(job), chunk_(chunk) {}

  WARPVET_DEVICE void read(int slab) {
    const auto fetch = [&](const Rows& rows, Packed(&pieces)[kPieces]) {
      for_own(rows, slab,
              [&](int at, u32, const Packed* from, bool exists) { pieces[at] = exists ? *from : Packed{}; });
    };
    fetch(job_.problem.in.v, v_);
    if constexpr (kErase == Erase::channel) fetch(job_.problem.in.w, w_);
  }

  WARPVET_DEVICE void write(int slab, Swizzled d_y, const Factors& factors, Writer& writer) {
    const auto give = [&](const Rows& rows, auto gradient) {
      for_own(rows, slab, [&](int at, u32 place, Packed* to, bool exists) {
        if (exists) *to = writer.checked(gradient(at, Packed{shared<Packed>(d_y.address + place)}));
      });
    };
    if constexpr (kErase == Erase::channel) {
      give(job_.d_in.v, [&](int at, const Packed& own) { return own * w_[at]; });
      give(job_.d_in.w, [&](int at, const Packed& own) { return own * v_[at]; });
    } else {
      give(job_.d_in.v, [&](int at, const Packed& own) {
        const Fragment wide = unpack(own), v = unpack(v_[at]);
        WARPVET_UNROLLED (int element = 0; element < 8; ++element)
          d_beta_[at] = fmaf(wide[element], v[element], d_beta_[at]);
        return pack(wide * Fragment::filled(factors.beta[token(at)]));
      });
    }
  }

  WARPVET_DEVICE void publish(TokenSums& sums) const {
    WARPVET_UNROLLED (int at = 0; at < kPieces; ++at) {
      const float sum = sum_of_lanes<8>(d_beta_[at]);
      if (lane() % 8 == 0) sums.beta_by_value[token(at)] = sum;
    }
  }

 private:
  static constexpr int kPieces = kSlabBytes / 16 / kWarpgroup;

  WARPVET_DEVICE static int token(int at) { return threadIdx.x / 8 + at * kChunk / kPieces; }

  template <class Take>
  WARPVET_DEVICE void for_own(const Rows& rows, int slab, Take take) const {
    int at = 0;
    for_pieces<kWarpgroup, 1>(
        chunk_, value_slabs(job_, job_.v, rows, chunk_.head, slab, 1),
        [&](u32 place, char* piece, bool exists) { take(at++, place, reinterpret_cast<Packed*>(piece), exists); });
  }

  const Job& job_;
  const Chunk& chunk_;
  Packed v_[kPieces], w_[kPieces];
  float d_beta_[kPieces] = {};
};

struct LargeProducts {
  Strip<Fragment> m{}, n{};
  KeyGradients keys{};
  Fragment overlap{};

  WARPVET_DEVICE void add(const GradientTiles::Values& stage, int band) {
    constexpr Terms kUpdatesTerms = kErases ? Terms::rows : Terms::columns;
    WARPVET_UNROLLED (int term = 0; term < kBlocks; ++term) {
      const Packed state = load_transposed(view(stage.state), term, band);
      const Packed d_state = load_transposed(view(stage.d_state), term, band);
      const Packed d_o = load(view(stage.d_o), band, term);
      const Packed d_y = kErases ? load(view(stage.d_y), band, term) : Packed{};
      if constexpr (kDecays) overlap = multiply(state, d_state, overlap);
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        const Packed update = load_terms<kUpdatesTerms>(view(stage.update), block, term);
        m[block] = multiply(d_o, update, m[block]);
        keys.c[block] = multiply(d_state, update, keys.c[block]);
        keys.dq[block] = multiply(state, load_right(view(stage.d_o), block, term), keys.dq[block]);
        if constexpr (kErases) {
          n[block] = multiply(d_y, update, n[block]);
          keys.de[block] = multiply(state, load_right(view(stage.d_y), block, term), keys.de[block]);
        }
      }
    }
  }
};

WARPVET_DEVICE void load_values(const Job& job, const Chunk& chunk, int part, int slab, GradientTiles::Values& to) {
  const Copier<kWarpgroup> copier{chunk};
  const std::int64_t kept = chunk.index * job.state_bytes() + (slab * kKeySlabs + part) * kSlabBytes;
  copier.bytes(&to.state, job.states + kept, kSlabBytes);
  copier.bytes(&to.d_state, job.d_states + kept, kSlabBytes);
  load_update(job, copier, to.update, slab, 1);
  copier.slabs(to.d_o, value_slabs(job, job.d_o, job.out.o, chunk.head, slab, 1));
  // An overflow in dY must show in the results.
  copier.slabs(to.d_y, value_slabs(job, job.d_y, job.d_y_rows, chunk.head, slab, 1).unscrubbed());
}

WARPVET_DEVICE void find_gradients(const Job& job) {
  if (job.is_idle()) return;
  auto& tiles = shared_storage<GradientTiles>();
  // Neighbouring blocks have the parts of one chunk, and share it through L2.
  const int part = blockIdx.x % kKeyParts, band = warp_index();
  const Chunk chunk = job.chunk(blockIdx.x / kKeyParts);
  if (chunk.rows <= 0) return;
  const Copier<kWarpgroup> copier{chunk};
  auto& keys = tiles.stages[job.value_slabs % 2].keys;
  Writer writer;
  LargeProducts products;
  ValueGradients values(job, chunk);
  copier.whole(tiles.factors, record_of(job, chunk).factors);
#pragma unroll 1
  for (int slab = -1; slab < job.value_slabs; ++slab) {
    if (slab + 1 < job.value_slabs) {
      load_values(job, chunk, part, slab + 1, tiles.stages[(slab + 1) % 2].values);
    } else {
      load_key_side(job, copier, keys, part);
    }
    commit_pieces();
    if (slab < 0) continue;
    // The parts of K share out the slabs of V.
    const bool owns_values = kErases && slab % kKeyParts == part;
    if (owns_values) values.read(slab);
    wait_for_groups<1>();
    __syncthreads();
    products.add(tiles.stages[slab % 2].values, band);
    if (owns_values) values.write(slab, view(tiles.stages[slab % 2].values.d_y), tiles.factors, writer);
    __syncthreads();
  }
  const KeyBandTiles key_tiles = key_band_tiles(keys, view(tiles.stages[(job.value_slabs + 1) % 2].pair_gradients),
                                                tiles.factors, tiles.sums, chunk.rows);
  if constexpr (kErase == Erase::scalar) values.publish(tiles.sums);
  store_pair_gradients(job, key_tiles, false, band, products.m);
  if constexpr (kErases) store_pair_gradients(job, key_tiles, true, band, products.n);
  wait_for_groups<0>();
  __syncthreads();
  PartSums* part_sums = job.part_sums + chunk.index * kKeyParts + part;
  find_key_gradients(job, key_tiles, part_sums, band, products.keys, diagonal_shares(products.overlap), writer);
  __syncthreads();
  unload_key_side(job, Unloader<kWarpgroup>{chunk}, keys, part);
  write_token_gradients(job, chunk, tiles.sums, part_sums, Team::of_warpgroup(), writer);
  writer.report(job, chunk.sequence, chunk.head);
}

}  // namespace warpvet::recurrence::sm80
