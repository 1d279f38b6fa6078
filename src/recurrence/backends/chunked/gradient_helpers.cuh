// The warps of `gradients` that load and store for the others, and add up what is one number for a token.
//
// A round has one part of K of one chunk. Its value side streams through a ring, a slab of V at a time, and feeds the
// large products. Its key side feeds what follows them. So each side loads while the other is in use.
#pragma once

#include "recurrence/backends/chunked/gradient_steps.cuh"
#include "recurrence/backends/chunked/loader.cuh"

namespace warpvet::recurrence::chunked {

using GradientTiles = GradientStorage<kConfig>;
using ValuePosition = RingPosition<GradientTiles::kStages>;
static_assert(sizeof(GradientTiles) <= kMostSharedBytes);

WARPVET_DEVICE GradientTiles& gradient_tiles() { return shared_storage<GradientTiles>(); }

/// A stage is emptied by every band, and by `other_readers` arrivals more.
WARPVET_DEVICE void init_gradient_barriers(int key_side_warps, int other_readers) {
  GradientTiles& tiles = gradient_tiles();
  WARPVET_UNROLLED (int index = 0; index < GradientTiles::kStages; ++index) {
    Mbarrier(tiles.filled[index]).init_for_warps(1);
    Mbarrier(tiles.emptied[index]).init(32 * kPartBands + other_readers);
  }
  Mbarrier(tiles.factors_filled).init_for_warps(key_side_warps);
  Mbarrier(tiles.keys_filled).init_for_warps(key_side_warps);
  Mbarrier(tiles.values_done).init_for_warps(kPartBands);
  Mbarrier(tiles.keys_done).init_for_warps(kPartBands);
}

/// Those of one block of a persistent grid. Neighbouring blocks have the parts of one chunk, and share it through L2.
class Rounds {
 public:
  WARPVET_DEVICE explicit Rounds(const Job& job) : job_(&job) { seek(blockIdx.x / kKeyParts); }

  WARPVET_DEVICE explicit operator bool() const { return chunk.rows > 0; }
  WARPVET_DEVICE static int part() { return blockIdx.x % kKeyParts; }
  WARPVET_DEVICE static int first_key_slab() { return part() * kPartSlabs; }

  /// The parts of K share out the slabs of V, for dv.
  WARPVET_DEVICE static bool owns(int value_slab) { return value_slab % kKeyParts == part(); }

  WARPVET_DEVICE void advance() {
    ++number;
    seek(static_cast<int>(chunk.index) + gridDim.x / kKeyParts);
  }

  /// They are read to the end of a round, so there are two in turn.
  WARPVET_DEVICE Factors& factors() const { return gradient_tiles().factors[number % 2]; }
  WARPVET_DEVICE PartSums* part_sums() const { return job_->part_sums + chunk.index * kKeyParts + part(); }

  WARPVET_DEVICE KeyBandTiles key_tiles() const {
    GradientTiles& tiles = gradient_tiles();
    return key_band_tiles(tiles.keys, view(tiles.pair_gradients), factors(), tiles.sums, chunk.rows,
                          tiles.carried_erasing);
  }

  Chunk chunk;
  int number = 0;

 private:
  WARPVET_DEVICE void seek(int index) {
    chunk.rows = 0;
    for (; chunk.rows <= 0 && index < job_->chunks; index += gridDim.x / kKeyParts) chunk = job_->chunk(index);
  }

  const Job* job_;
};

/// By the whole block, before it takes its roles. No load reaches the states' padding, so it stays zero.
WARPVET_DEVICE void clear_padding(const Job& job) {
  for (auto& stage : gradient_tiles().stages) {
    for (int at = kept_bytes(job, Rounds::first_key_slab()) + 16 * threadIdx.x; at < sizeof stage.state;
         at += 16 * blockDim.x)
      shared<uint4>(view(stage.state).address + at) = shared<uint4>(view(stage.d_state).address + at) = {};
  }
  fence_for_async();
}

/// By one warp.
WARPVET_DEVICE void stream_value_side(const Job& job) {
  GradientTiles& tiles = gradient_tiles();
  ValuePosition at;
  for (Rounds round(job); round; round.advance()) {
    const Chunk& chunk = round.chunk;
#pragma unroll 1
    for (int slab = 0; slab < job.value_slabs; ++slab, at.advance()) {
      auto& stage = tiles.stages[at.index];
      const std::int64_t kept =
          chunk.index * job.state_bytes() + (slab * kKeySlabs + round.first_key_slab()) * kSlabBytes;
      Mbarrier(tiles.emptied[at.index]).wait(at.round - 1);
      Copies{chunk, {lane(), 32, 0}}.load(tiles.filled[at.index], [&](const auto& mover) {
        mover.bytes(&stage.state, job.states + kept, kept_bytes(job, round.first_key_slab()));
        mover.bytes(&stage.d_state, job.d_states + kept, kept_bytes(job, round.first_key_slab()));
        load_update(job, mover, stage.update, slab, 1);
        mover.slabs(stage.d_o, value_slabs(job, job.d_o, job.out.o, chunk.head, slab, 1));
        // An overflow in dY must show in the results.
        mover.slabs(stage.d_y, value_slabs(job, job.d_y, job.d_y_rows, chunk.head, slab, 1).unscrubbed());
        if (round.owns(slab)) mover.slabs(stage.v, value_slabs(job, job.v, job.problem.in.v, chunk.head, slab, 1));
      });
    }
  }
}

/// Brings to L2 what `write_value_gradients` of gradient_workers.cuh will read.
WARPVET_DEVICE void prefetch_values(const Job& job, const Rounds& round, Team team) {
  Copies{round.chunk, team}.prefetch([&](const Prefetcher& mover) {
    const auto fetch = [&](const TensorMap& map, const Rows& rows, int slab) {
      mover.move<1>(0, value_slabs(job, map, rows, round.chunk.head, slab, 1));
    };
#pragma unroll 1
    for (int slab = round.part(); slab < job.value_slabs; slab += kKeyParts) {
      fetch(job.v, job.problem.in.v, slab);
      fetch(job.w, job.problem.in.w, slab);
    }
  });
}

/// By at least two warps.
WARPVET_DEVICE void serve_key_side(const Job& job, Team team) {
  GradientTiles& tiles = gradient_tiles();
  const auto keys = [&](const auto& mover) { load_key_side(job, mover, tiles.keys, Rounds::first_key_slab()); };
  const auto announce = [&](const Rounds& round) {
    if (!round) return;
    const Copies copies{round.chunk, team};
    copies.load(tiles.factors_filled,
                [&](const auto& mover) { mover.whole(round.factors(), record_of(job, round.chunk).factors); });
    copies.prefetch(keys);
  };
  announce(Rounds(job));
  for (Rounds round(job); round; round.advance()) {
    Writer writer;
    const Copies copies{round.chunk, team};
    copies.load(tiles.keys_filled, keys);
    if constexpr (kErase == Erase::channel) prefetch_values(job, round, team);
    Mbarrier(tiles.factors_filled).wait(round.number);
    Mbarrier(tiles.values_done).wait(round.number);
    Rounds next = round;
    next.advance();
    announce(next);
    Mbarrier(tiles.keys_done).wait(round.number);
    copies.unload([&](const auto& mover) { unload_key_side(job, mover, tiles.keys, round.first_key_slab()); });
    write_token_gradients(job, round.chunk, tiles.sums, round.part_sums(), team, writer);
    writer.report(job, round.chunk.sequence, round.chunk.head);
    copies.finish_unloading();
  }
}

/// The first warp of the team streams the value side, and the rest have the key side.
WARPVET_DEVICE void help_with_gradients(const Job& job, Team team) {
  if (team.warp == 0) {
    stream_value_side(job);
  } else {
    serve_key_side(job, team.without_first_warp());
  }
}

}  // namespace warpvet::recurrence::chunked
