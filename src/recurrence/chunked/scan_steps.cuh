// The steps of the two scans. A warp holds a band of sixteen value channels as rows: S^T, U^T, O^T and their gradients.
#pragma once

#include <type_traits>

#include "recurrence/chunked/course.cuh"
#include "recurrence/chunked/loader.cuh"
#include "recurrence/chunked/writer.cuh"

namespace warpvet::recurrence::chunked {

/// A place in the ring of stages, and the chunk's tiles there.
class Stage {
 public:
  /// A gate on each channel has decayed tiles in the record. The others use q and k as they came.
  using Keys = std::conditional_t<kGate == Gate::channel, Blocked, Swizzled>;

  WARPVET_DEVICE explicit Stage(const Job& job) : job_(job) {}

  WARPVET_DEVICE static void init_ring(const Job& job, int loading_warps, int working_warps) {
    for (Stage stage(job); stage.round_ == 0; stage.advance()) {
      stage.filled().init_for_warps(loading_warps);
      stage.emptied().init_for_warps(working_warps);
    }
  }

  WARPVET_DEVICE void advance() {
    if (++index_ < job_.places.stages) return;
    index_ = 0;
    ++round_;
  }

  template <Direction kDirection>
  WARPVET_DEVICE void fill(const Course<kDirection>& course, int step, Team team) const {
    const Chunk chunk = course.chunk(step);
    const Loader loader(chunk, filled(), team);
    const auto values = [&](int place, const TensorMap& map, const Rows& rows) {
      if (course.pass != Pass::transition)
        loader.slabs(base() + place, {map, rows, chunk.head, course.first_slab, job_.slabs});
    };
    const auto recorded = [&](int begin, int end) {
      if (begin < end) loader.bytes(record() + begin, job_.record_of(chunk) + begin, end - begin);
    };
    const Record& parts = job_.record;
    const bool reads = course.pass == Pass::results || (course.pass == Pass::summary && !course.kIsForward);
    emptied().wait(round_ - 1);
    if (reads) {
      recorded(0, parts.bytes);
    } else {
      recorded(0, parts.pairs);
      recorded(parts.inverse, parts.reading);
      recorded(parts.erasing, parts.bytes);
    }
    const bool has_keys = kErases || course.kIsForward || course.pass == Pass::results;
    if constexpr (kGate != Gate::channel) load_queries_and_keys(job_, loader, base(), reads, has_keys);
    if constexpr (kDirection == Direction::forward) {
      values(job_.places.v, job_.v, job_.problem.in.v);
      if constexpr (kErase == Erase::channel) values(job_.places.w, job_.w, job_.problem.in.w);
    } else {
      values(job_.places.d_o, job_.d_o, job_.out.o);
    }
    loader.finish();
  }

  WARPVET_DEVICE void wait_until_filled() const { filled().wait(round_); }

  /// Once for each warp that works on the stage.
  WARPVET_DEVICE void release() const { emptied().arrive_as_warp(); }

  WARPVET_DEVICE const Factors& factors() const { return shared<Factors>(record()); }
  WARPVET_DEVICE Blocked pairs() const { return tile_at<Blocked>(record() + job_.record.pairs); }
  WARPVET_DEVICE Blocked inverse() const { return tile_at<Blocked>(record() + job_.record.inverse); }
  WARPVET_DEVICE Keys reading() const { return keys(job_.record.reading, job_.places.q); }
  WARPVET_DEVICE Keys erasing() const { return keys(job_.record.erasing, job_.places.k); }
  WARPVET_DEVICE Keys writing() const { return keys(job_.record.writing, job_.places.k); }
  WARPVET_DEVICE Swizzled v() const { return tile_at<Swizzled>(base() + job_.places.v); }
  WARPVET_DEVICE Swizzled w() const { return tile_at<Swizzled>(base() + job_.places.w); }
  WARPVET_DEVICE Swizzled d_o() const { return tile_at<Swizzled>(base() + job_.places.d_o); }

 private:
  WARPVET_DEVICE int base() const { return index_ * job_.places.stage_bytes; }
  WARPVET_DEVICE int record() const { return base() + job_.places.record; }
  WARPVET_DEVICE Mbarrier filled() const { return mbarrier(job_, index_); }
  WARPVET_DEVICE Mbarrier emptied() const { return mbarrier(job_, kMostStages + index_); }
  WARPVET_DEVICE Keys keys(int in_record, int in_stage) const {
    return tile_at<Keys>(kGate == Gate::channel ? record() + in_record : base() + in_stage);
  }

  const Job& job_;
  int index_ = 0;
  int round_ = 0;
};

template <Direction kDirection>
WARPVET_DEVICE void fill_stages(const Job& job, const Course<kDirection>& course, Team team) {
  Stage stage(job);
  for (int step = 0; step < course.chunks(); ++step, stage.advance()) stage.fill(course, step, team);
}

/// With nothing erased, a summary's P is the product of its decays.
WARPVET_DEVICE constexpr bool multiplies_decays(Pass pass) { return pass == Pass::summary && !kErases; }

/// One warp's share of a course. A state goes a slab of keys at a time.
template <Direction kDirection>
class ValueBand {
 public:
  WARPVET_DEVICE ValueBand(const Job& job, const Course<kDirection>& course, int band)
      : job_(job), course_(course), band_(band) {}

  WARPVET_DEVICE Strip<Square> read_state(int slab) const {
    const StateView state = course_.entering_state();
    if (state.data != nullptr) return state_of(slab, [&](int key, int value) { return state.at(key, value); });
    const float one = course_.pass == Pass::transition ? 1 : 0;
    return state_of(slab, [&](int key, int value) { return key == value ? one : 0.0F; });
  }

  WARPVET_DEVICE void write_state(int slab, const Strip<Square>& sums) {
    const StateView state = course_.leaving_state();
    if (state.data == nullptr) return;
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      WARPVET_UNROLLED (int at = 0; at < 8; ++at)
        state.at(key_of(slab, block, at), value_of(at)) = writer.checked(sums[block][at]);
    }
  }

  /// A thread of the first slab takes a key.
  WARPVET_DEVICE void add_decay(const Factors& factors) { decay_ *= factors.decay[threadIdx.x % kMostKeys]; }

  WARPVET_DEVICE void write_decay() const {
    if (course_.first_slab == 0 && threadIdx.x < job_.problem.key_size) course_.transition()[threadIdx.x] = decay_;
  }

  /// For the gradients: a tile of 64 values by K for each slab of values.
  WARPVET_DEVICE void keep_state(char* states, const Chunk& chunk, int slab, const Strip<Packed>& state) const {
    if (states == nullptr) return;
    const int tile = value_slab() * (job_.problem.key_size / kSlab) + slab;
    store_blocked(states + chunk.index * job_.state_bytes() + tile * kSlabBytes, band_ % kBlocks, state);
  }

  WARPVET_DEVICE void keep_update(const Chunk& chunk, const Strip<Packed>& update) const {
    if (job_.updates == nullptr) return;
    store_blocked(job_.updates + chunk.index * job_.update_bytes() + value_slab() * kSlabBytes, band_ % kBlocks,
                  update);
  }

  WARPVET_DEVICE Strip<Packed> load(Swizzled tile) const { return load_band(tile, band_); }

  /// Y = w * v - (e * E) S, from the product of the state and the erasing tile.
  template <Pass kPass>
  WARPVET_DEVICE Strip<Square> residual(const Stage& stage, const Strip<Square>& recalled) const {
    const Factors& factors = stage.factors();
    return strip_of([&](int block) {
      const auto given = [&](Swizzled tile) {
        return kPass == Pass::transition ? Square{} : unpack(load_transposed(tile, block, band_));
      };
      const Square known = recalled[block] * columns(factors.erasing, block);
      if constexpr (kErase == Erase::scalar) return (given(stage.v()) - known) * columns(factors.beta, block);
      return given(stage.v()) * given(stage.w()) - known;
    });
  }

  WARPVET_DEVICE void write(const Strip<Square>& result, const Rows& rows, const Chunk& chunk) {
    writer.store_band(result, tile_at<Swizzled>(job_.places.result), band_, rows, chunk, kSlab * course_.first_slab);
  }

  WARPVET_DEVICE void report() const { writer.report(job_, course_.sequence(), course_.head); }

  Writer writer;

 private:
  WARPVET_DEVICE int value_slab() const { return course_.first_slab + band_ / kBlocks; }
  WARPVET_DEVICE int value_of(int at) const { return kSlab * course_.first_slab + kBand * band_ + Square::row(at); }
  WARPVET_DEVICE static int key_of(int slab, int block, int at) {
    return kSlab * slab + kBand * block + Square::column(at);
  }

  template <class Value>
  WARPVET_DEVICE Strip<Square> state_of(int slab, Value value) const {
    return strip_of(
        [&](int block) { return Square::of([&](int at) { return value(key_of(slab, block, at), value_of(at)); }); });
  }

  const Job& job_;
  const Course<kDirection>& course_;
  int band_;
  float decay_ = 1;
};

WARPVET_DEVICE void decay_state(Strip<Square>& state, int slab, const Factors& factors) {
  if constexpr (kGate == Gate::channel) scale_columns(state, factors.decay + kSlab * slab);
  if constexpr (kGate == Gate::scalar) {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) state[block] *= Square::filled(factors.decay[0]);
  }
}

WARPVET_DEVICE Strip<Packed> scaled(const Strip<Square>& strip, const float* factors) {
  return strip_of([&](int block) { return pack(strip[block] * columns(factors, block)); });
}

WARPVET_DEVICE Strip<Packed> scaled(const Strip<Packed>& strip, const float* factors) {
  return strip_of([&](int block) { return pack(unpack(strip[block]) * columns(factors, block)); });
}

/// db on each channel comes through the most roundings. So there, what T multiplies goes in as two 16-bit parts.
inline constexpr bool kSolvesInTwoParts = kErase == Erase::channel;

WARPVET_DEVICE Strip<Packed> rounded_off(const Strip<Square>& strip) {
  return strip_of([&](int block) { return rounded_off(strip[block]); });
}

/// What multiplies the erasing tile in dS, from dY.
WARPVET_DEVICE Strip<Packed> erased_gradient(const Strip<Square>& d_y, const Factors& factors) {
  return strip_of([&](int block) {
    Square factor = -columns(factors.erasing, block);
    if constexpr (kErase == Erase::scalar) factor *= columns(factors.beta, block);
    return pack(d_y[block] * factor);
  });
}

}  // namespace warpvet::recurrence::chunked

#define WARPVET_SCAN_KERNEL(name, keys, ...)                                                            \
  extern "C" __global__ __launch_bounds__(384, 1) void name##_##keys(const __grid_constant__ Job job) { \
    constexpr int kSlabs = keys / kSlab;                                                                \
    __VA_ARGS__(job);                                                                                   \
  }

/// An entry for each K, which gives `kSlabs` to the function. A block has at most eight warps that scan, and four that
/// help.
#define WARPVET_SCAN_KERNELS(name, ...)      \
  WARPVET_SCAN_KERNEL(name, 64, __VA_ARGS__) \
  WARPVET_SCAN_KERNEL(name, 128, __VA_ARGS__)
