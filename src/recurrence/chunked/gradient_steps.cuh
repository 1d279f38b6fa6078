// The steps of `gradients` round its large products. A chunk's tiles come in two parts: the value side feeds those
// products, and the key side what follows them, so that each part of the next chunk loads while the other is in use.
#pragma once

#include "recurrence/chunked/key_gradients.cuh"
#include "recurrence/chunked/loader.cuh"
#include "recurrence/chunked/pairs.cuh"
#include "recurrence/chunked/value_gradients.cuh"

namespace warpvet::recurrence::chunked {

/// The chunks of one block of a persistent grid.
class Rounds {
 public:
  WARPVET_DEVICE explicit Rounds(const Job& job) : job_(job) { seek(blockIdx.x); }

  WARPVET_DEVICE explicit operator bool() const { return chunk.rows > 0; }

  WARPVET_DEVICE void advance() {
    ++number;
    seek(chunk.index + gridDim.x);
  }

  /// They are read to the end of a round, so there are two in turn.
  WARPVET_DEVICE int factors_place() const { return job_.places.record + number % 2 * sizeof(Factors); }
  WARPVET_DEVICE const Factors& factors() const { return shared<Factors>(factors_place()); }

  WARPVET_DEVICE void load_value_side(Mbarrier filled, int thread, int threads) const {
    const Loader loader(job_, chunk, filled, thread, threads);
    const Places& places = job_.places;
    const int slabs = job_.problem.value_size / kSlab;
    loader.bytes(factors_place(), job_.record_of(chunk), sizeof(Factors));
    loader.slabs(places.d_o, job_.d_o, job_.out.o, chunk.head, 0, slabs);
    if constexpr (kErases) {
      loader.bytes(places.u, job_.updates + chunk.index * job_.update_bytes(), job_.update_bytes());
      loader.slabs(places.d_y, job_.d_y, job_.d_in.v, chunk.head, 0, slabs);
    } else {
      loader.slabs(places.u, job_.v, job_.problem.in.v, chunk.head, 0, slabs);
    }
    loader.bytes(places.state, job_.states + chunk.index * job_.state_bytes(), job_.state_bytes());
    loader.bytes(places.d_state, job_.d_states + chunk.index * job_.state_bytes(), job_.state_bytes());
    loader.finish();
  }

  WARPVET_DEVICE void load_key_side(Mbarrier filled, int thread, int threads) const {
    const Loader loader(job_, chunk, filled, thread, threads);
    loader.key_side();
    loader.finish();
  }

  Chunk chunk;
  int number = 0;

 private:
  WARPVET_DEVICE void seek(std::int64_t index) {
    chunk.rows = 0;
    for (; chunk.rows <= 0 && index < job_.chunks; index += gridDim.x) chunk = job_.chunk(static_cast<int>(index));
  }

  const Job& job_;
};

/// A slab of U's values as a product's terms. Without erasing, U is v as it came.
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

/// A band of dO U^T becomes one of M, and a band of dY U^T one of N.
WARPVET_DEVICE void store_pair_gradients(const Job& job, const Factors& factors, bool is_erasing, int band,
                                         const Strip<Square>& product) {
  const Square row = Square::by_row((is_erasing ? factors.key_norm : factors.query_norm) + kBand * band) *
                     Square::filled(is_erasing ? -1.0F : job.problem.scale);
  const Diagonal diagonal = is_erasing || kDecays ? Diagonal::dropped : Diagonal::kept;
  store_blocked(&shared<char>(job.places.pair_gradients + (is_erasing ? kSlabBytes : 0)), band,
                pack(weigh_pairs(product, band, row, factors, diagonal)));
  if (!kDecays || is_erasing) return;
  Square own{};
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) own = choose(block == band, product[block], own);
  own *= row * columns(factors.key_norm, band);
  WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
    if (Square::row(at) == Square::column(at))
      shared<TokenSums>(job.places.token_sums).diagonal[kBand * band + Square::row(at)] = own[at];
  }
}

/// A lane's share of rowsum(S * dS') for its two rows, which is the diagonal of a small product.
WARPVET_DEVICE float2 state_overlap(const Job& job, int band) {
  if constexpr (!kDecays) return {};
  Square product{};
#pragma unroll 1
  for (int slab = 0; slab < job.problem.value_size / kSlab; ++slab) {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      product = multiply(load_transposed(state_tile(job, job.places.state, slab), block, band),
                         load_transposed(state_tile(job, job.places.d_state, slab), block, band), product);
    }
  }
  const int gap = Square::row(0) - Square::column(0);
  return gap == 0 ? float2{product[0], product[6]} : gap == 1 ? float2{product[1], product[7]} : float2{};
}

/// Adds up the bands' shares. The first two warps take a token a thread, and the third the scalar gate.
WARPVET_DEVICE void sum_bands(const Job& job, const Chunk& chunk, const Factors& factors, Writer& writer) {
  auto& sums = shared<TokenSums>(job.places.token_sums);
  const int bands = job.problem.key_size / kBand;
  const auto total = [&](const auto& shares, int token) {
    float sum = 0;
    WARPVET_UNROLLED (int band = 0; band < kMostBands; ++band) sum += band < bands ? shares[band][token] : 0.0F;
    return sum;
  };
  const auto write = [&](const Rows& rows, int token, float value) {
    if (token < chunk.rows) writer.store(rows.at<float>(chunk.batch, chunk.first + token, chunk.head), value);
  };
  if (const int token = threadIdx.x; token < kChunk) {
    if (job.problem.normalises) {
      sums.query_dot[0][token] = total(sums.query_dot, token) * factors.query_norm[token] * factors.query_norm[token];
      sums.key_dot[0][token] = total(sums.key_dot, token) * factors.key_norm[token] * factors.key_norm[token];
    }
    if constexpr (kErase == Erase::scalar) {
      const float second = job.problem.value_size > kSlab ? sums.beta_by_value[1][token] : 0.0F;
      write(job.d_in.b, token, total(sums.beta, token) + sums.beta_by_value[0][token] + second);
    }
  } else if (kGate == Gate::scalar && token < kChunk + 32) {
    const float first_gate = sum_of_lanes<32>(lane() < bands ? sums.first_gate[lane()] : 0.0F);
    const float step = total(sums.gate_step, 2 * lane());
    const float d_g = first_gate + sum_before_and_total<32>(step + total(sums.gate_step, 2 * lane() + 1)).x;
    write(job.d_in.g, 2 * lane(), d_g);
    write(job.d_in.g, 2 * lane() + 1, d_g + step);
  }
}

/// All that follows the large products, by a warp for each band of keys. M and N are complete, and the key side is in.
WARPVET_DEVICE void write_key_gradients(const Job& job, const Rounds& round, int band, KeyGradients& sums,
                                        float2 overlap, Writer& writer) {
  const int threads = 32 * job.problem.key_size / kBand;
  const bool normalises = job.problem.normalises;
  KeyBand(job, round.chunk, round.factors(), band, sums).differentiate(overlap, writer);
  if (normalises || kGate == Gate::scalar || kErase == Erase::scalar) {
    sync_first(threads);
    sum_bands(job, round.chunk, round.factors(), writer);
  }
  if (normalises) sync_first(threads);
  const auto write = [&](Strip<Square>& gradient, int place, const float* along_itself, const Rows& rows) {
    const auto tile = tile_at<Swizzled>(place);
    if (normalises) {
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        gradient[block] -= unpack(load_transposed(tile, block, band)) * columns(along_itself, block);
      }
    }
    writer.store_band(gradient, tile, band, rows, round.chunk);
  };
  const auto& dots = shared<TokenSums>(job.places.token_sums);
  write(sums.dq, job.places.q, dots.query_dot[0], job.d_in.q);
  write(sums.c, job.places.k, dots.key_dot[0], job.d_in.k);
  writer.report(job, round.chunk.sequence, round.chunk.head);
}

}  // namespace warpvet::recurrence::chunked
