// The warps of `gradients` that load and store for the others, and make dv, dw and what is one number for a token.
//
// A chunk's tiles come in two parts: the value side feeds the large products, and the key side what follows them, so
// that each part of the next chunk loads while the other is in use.
#pragma once

#include "recurrence/chunked/kept.cuh"
#include "recurrence/chunked/value_gradients.cuh"

namespace warpvet::recurrence::chunked {

WARPVET_DEVICE Mbarrier values_filled(const Job& job) { return mbarrier(job, 0); }
WARPVET_DEVICE Mbarrier keys_filled(const Job& job) { return mbarrier(job, 1); }
/// The key side holds its gradients.
WARPVET_DEVICE Mbarrier keys_done(const Job& job) { return mbarrier(job, 2); }
inline constexpr int kFirstFreeBarrier = 3;

WARPVET_DEVICE void init_gradient_barriers(const Job& job, int helping_warps) {
  values_filled(job).init_for_warps(helping_warps);
  keys_filled(job).init_for_warps(helping_warps);
  keys_done(job).init_for_warps(job.problem.key_size / kBand);
}

/// The chunks of one block of a persistent grid.
class Rounds {
 public:
  WARPVET_DEVICE explicit Rounds(const Job& job) : job_(job) { seek(blockIdx.x); }

  WARPVET_DEVICE explicit operator bool() const { return chunk.rows > 0; }

  WARPVET_DEVICE void advance() {
    ++number;
    seek(static_cast<int>(chunk.index) + gridDim.x);
  }

  /// They are read to the end of a round, so there are two in turn.
  WARPVET_DEVICE int factors_place() const { return job_.places.record + number % 2 * sizeof(Factors); }
  WARPVET_DEVICE const Factors& factors() const { return shared<Factors>(factors_place()); }

  Chunk chunk;
  int number = 0;

 private:
  WARPVET_DEVICE void seek(int index) {
    chunk.rows = 0;
    for (; chunk.rows <= 0 && index < job_.chunks; index += gridDim.x) chunk = job_.chunk(index);
  }

  const Job& job_;
};

WARPVET_DEVICE float sum_of_bands(const Job& job, const float (&shares)[kMostBands][kChunk], int token) {
  float sum = 0;
  WARPVET_UNROLLED (int band = 0; band < kMostBands; ++band)
    sum += band < job.problem.key_size / kBand ? shares[band][token] : 0.0F;
  return sum;
}

/// Adds up the bands' shares. The first two warps take beta, and the third a scalar gate.
WARPVET_DEVICE void write_token_gradients(const Job& job, const Chunk& chunk, Team team) {
  const auto& sums = shared<TokenSums>(job.places.token_sums);
  Writer writer;
  if (const int token = team.thread; kErase == Erase::scalar && token < kChunk) {
    writer.store_scalar(job.d_in.b, chunk, token, sum_of_bands(job, sums.beta, token) + sums.beta_by_value[token]);
  } else if (kGate == Gate::scalar && token / 32 == 2) {
    const float first_gate = sum_of_lanes<32>(lane() < job.problem.key_size / kBand ? sums.first_gate[lane()] : 0.0F);
    const auto step = [&](int odd) { return sum_of_bands(job, sums.gate_step, 2 * lane() + odd); };
    writer.store_gates(job.d_in.g, chunk, first_gate, {step(0), step(1)});
  }
  writer.report(job, chunk.sequence, chunk.head);
}

WARPVET_DEVICE void load_value_side(const Job& job, const Rounds& round, Team team) {
  const Chunk& chunk = round.chunk;
  const Places& places = job.places;
  const Loader loader(chunk, values_filled(job), team);
  loader.bytes(round.factors_place(), job.record_of(chunk), sizeof(Factors));
  loader.slabs(places.d_o, all_values(job, job.d_o, job.out.o, chunk.head));
  if constexpr (kErases) loader.slabs(places.d_y, all_values(job, job.d_v, job.d_in.v, chunk.head));
  load_update_and_state(job, loader);
  loader.bytes(places.d_state, job.d_states + chunk.index * job.state_bytes(), job.state_bytes());
  loader.finish();
  const Prefetcher prefetcher{chunk, team};
  load_key_side(job, prefetcher);
  if constexpr (kErases) prefetcher.slabs(0, all_values(job, job.v, job.problem.in.v, chunk.head));
  if constexpr (kErase == Erase::channel) prefetcher.slabs(0, all_values(job, job.w, job.problem.in.w, chunk.head));
}

/// `wait_for_value_side` is given the round that must be done with it.
template <class Wait>
WARPVET_DEVICE void help_with_gradients(const Job& job, Team team, Wait wait_for_value_side) {
  Chunk before{};
  for (Rounds round(job);; round.advance()) {
    if (round) {
      if (round.number > 0) wait_for_value_side(round.number - 1);
      load_value_side(job, round, team);
    }
    if (round.number > 0) {
      const Unloader unloader{before, team};
      keys_done(job).wait(round.number - 1);
      unload_key_side(job, unloader);
      write_token_gradients(job, before, team);
      unloader.finish();
    }
    if (!round) return;
    load_key_side(job, Loader(round.chunk, keys_filled(job), team));
    if constexpr (kErases) {
      values_filled(job).wait(round.number);
      write_value_gradients(job, round.chunk, round.factors(), team);
      fence_for_async();
      sync_helpers(team.threads);
    }
    before = round.chunk;
  }
}

}  // namespace warpvet::recurrence::chunked
