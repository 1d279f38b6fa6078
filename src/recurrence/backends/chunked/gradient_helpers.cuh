// The warps of `gradients` that load and store for the others, and make what is one number for a token.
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

  WARPVET_DEVICE void advance() {
    ++number;
    seek(static_cast<int>(chunk.index) + gridDim.x / kKeyParts);
  }

  /// They are read to the end of a round, so there are two in turn.
  WARPVET_DEVICE Factors& factors() const { return gradient_tiles().factors[number % 2]; }
  WARPVET_DEVICE PartSums* part_sums() const { return job_->part_sums + chunk.index * kKeyParts + part(); }

  WARPVET_DEVICE KeyBandTiles key_tiles() const {
    GradientTiles& tiles = gradient_tiles();
    return key_band_tiles(tiles.keys, view(tiles.pair_gradients), factors(), tiles.sums);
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

/// By one warp.
WARPVET_DEVICE void stream_value_side(const Job& job) {
  GradientTiles& tiles = gradient_tiles();
  ValuePosition at;
  for (Rounds round(job); round; round.advance()) {
    const Chunk& chunk = round.chunk;
#pragma unroll 1
    for (int slab = 0; slab < job.value_slabs; ++slab, at.advance()) {
      auto& stage = tiles.stages[at.index];
      const Loader loader(chunk, tiles.filled[at.index], {lane(), 32});
      const std::int64_t kept =
          chunk.index * job.state_bytes() + (slab * kKeySlabs + round.first_key_slab()) * kSlabBytes;
      Mbarrier(tiles.emptied[at.index]).wait(at.round - 1);
      loader.bytes(&stage.state, job.states + kept, sizeof stage.state);
      loader.bytes(&stage.d_state, job.d_states + kept, sizeof stage.d_state);
      load_update(job, loader, stage.update, slab, 1);
      loader.slabs(stage.d_o, value_slabs(job, job.d_o, job.out.o, chunk.head, slab, 1));
      // An overflow in dY must show in the results.
      loader.slabs(stage.d_y, value_slabs(job, job.d_y, job.d_y_rows, chunk.head, slab, 1).unscrubbed());
      loader.finish();
    }
  }
}

/// dv = w * dY and dw = v * dY, from L2. The parts of K share out the slabs of V, and eight lanes take a token's slab.
WARPVET_DEVICE void write_value_gradients(const Job& job, const Rounds& round, Team team, Writer& writer) {
  // So many slabs are read before any is written, so that the reads overlap.
  constexpr int kRun = 2;
  constexpr int kStep = kKeyParts * kSlab;
  const Chunk& chunk = round.chunk;
#pragma unroll 1
  for (int token = team.thread / 8; token < kChunk; token += team.threads / 8) {
    const auto piece = [&](const Rows& rows, int channel) -> uint4& {
      return *reinterpret_cast<uint4*>(rows.at<Half>(chunk.batch, chunk.first + token, chunk.head) + channel);
    };
    const auto read = [&](const Rows& rows, int channel) {
      const uint4 words = piece(rows, channel);
      return Packed{{words.x, words.y, words.z, words.w}};
    };
    const auto write = [&](const Rows& rows, int channel, const Packed& result) {
      writer.checked(result);
      // The compiler would split it.
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(&piece(rows, channel)), "r"(result.word[0]),
                   "r"(result.word[1]), "r"(result.word[2]), "r"(result.word[3])
                   : "memory");
    };
    const int channels = token < chunk.rows ? job.problem.value_size : 0;
    float d_beta = 0;
#pragma unroll 1
    for (int first = round.part() * kSlab + team.thread % 8 * 8; first < channels; first += kRun * kStep) {
      Packed d_y[kRun] = {}, v[kRun] = {}, w[kRun] = {};
      WARPVET_UNROLLED (int at = 0; at < kRun; ++at) {
        const int channel = first + at * kStep;
        if (channel >= channels) break;
        d_y[at] = read(job.d_y_rows, channel);
        v[at] = read(job.problem.in.v, channel);
        if constexpr (kErase == Erase::channel) w[at] = read(job.problem.in.w, channel);
      }
      WARPVET_UNROLLED (int at = 0; at < kRun; ++at) {
        const int channel = first + at * kStep;
        if (channel >= channels) break;
        if constexpr (kErase == Erase::channel) {
          write(job.d_in.v, channel, d_y[at] * w[at]);
          write(job.d_in.w, channel, d_y[at] * v[at]);
        } else {
          const Fragment wide = unpack(d_y[at]);
          write(job.d_in.v, channel, pack(wide * Fragment::filled(round.factors().beta[token])));
          WARPVET_UNROLLED (int element = 0; element < 8; ++element)
            d_beta = fmaf(wide[element], unpack(v[at])[element], d_beta);
        }
      }
    }
    if constexpr (kErase == Erase::scalar) {
      d_beta = sum_of_lanes<8>(d_beta);
      if (team.thread % 8 == 0) gradient_tiles().sums.beta_by_value[token] = d_beta;
    }
  }
}

/// Brings to L2 what `write_value_gradients` will read.
WARPVET_DEVICE void prefetch_values(const Job& job, const Rounds& round, Team team) {
  const Prefetcher prefetcher{round.chunk, team};
  const int head = round.chunk.head;
#pragma unroll 1
  for (int slab = round.part(); slab < job.value_slabs; slab += kKeyParts) {
    prefetcher.slabs(value_slabs(job, job.v, job.problem.in.v, head, slab, 1));
    if constexpr (kErase == Erase::channel) prefetcher.slabs(value_slabs(job, job.w, job.problem.in.w, head, slab, 1));
  }
}

/// By at least two warps.
WARPVET_DEVICE void serve_key_side(const Job& job, Team team) {
  GradientTiles& tiles = gradient_tiles();
  const auto announce = [&](const Rounds& round) {
    if (!round) return;
    const Loader loader(round.chunk, tiles.factors_filled, team);
    loader.whole(round.factors(), record_of(job, round.chunk).factors);
    loader.finish();
    load_key_side(job, Prefetcher{round.chunk, team}, tiles.keys, round.first_key_slab());
  };
  announce(Rounds(job));
  for (Rounds round(job); round; round.advance()) {
    Writer writer;
    load_key_side(job, Loader(round.chunk, tiles.keys_filled, team), tiles.keys, round.first_key_slab());
    if constexpr (kErases) prefetch_values(job, round, team);
    Mbarrier(tiles.factors_filled).wait(round.number);
    // Only now may dv overwrite dY.
    Mbarrier(tiles.values_done).wait(round.number);
    Rounds next = round;
    next.advance();
    announce(next);
    if constexpr (kErase == Erase::scalar) {
      write_value_gradients(job, round, team, writer);
      sync(Barrier::helpers, team.threads);
    }
    Mbarrier(tiles.keys_done).wait(round.number);
    const Unloader unloader{round.chunk, team};
    unload_key_side(job, unloader, tiles.keys, round.first_key_slab());
    write_token_gradients(job, round.chunk, tiles.sums, round.part_sums(), team, writer);
    writer.report(job, round.chunk.sequence, round.chunk.head);
    unloader.finish();
  }
}

/// The end of a round for a warp that has a band of keys. M and N are complete.
WARPVET_DEVICE void finish_round(const Job& job, const Rounds& round, int band, KeyGradients& sums, float2 overlap) {
  constexpr int kThreads = 32 * kPartBands;
  Writer writer;
  Mbarrier(gradient_tiles().keys_filled).wait(round.number);
  find_key_gradients(job, round.key_tiles(), round.part_sums(), band, sums, overlap, writer);
  fence_for_async();
  Mbarrier(gradient_tiles().keys_done).arrive_as_warp();
  // For a scalar beta the helpers do it. They have too few registers for w as well.
  if constexpr (kErase == Erase::channel)
    write_value_gradients(job, round, {static_cast<int>(threadIdx.x), kThreads}, writer);
  writer.report(job, round.chunk.sequence, round.chunk.head);
  sync(Barrier::workers, kThreads);
}

/// The first warp of the team streams the value side, and the rest have the key side.
WARPVET_DEVICE void help_with_gradients(const Job& job, Team team) {
  if (__shfl_sync(kAllLanes, team.thread, 0) == 0) {
    stream_value_side(job);
  } else {
    serve_key_side(job, {team.thread - 32, team.threads - 32});
  }
}

}  // namespace warpvet::recurrence::chunked
