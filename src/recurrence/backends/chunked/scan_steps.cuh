// The steps of the two scans. A warp holds a band of sixteen value channels as rows: S^T, U^T, O^T and their gradients.
#pragma once

#include "recurrence/backends/chunked/work_item.cuh"
#include "recurrence/backends/chunked/writer.cuh"

namespace warpvet::recurrence::chunked {

/// Such a state takes half of the registers or of tensor memory, so its operands must take turns.
inline constexpr bool kIsWide = kKeySlabs > kMostSlabs;

/// One warp's share of a work item. A state goes a slab of keys at a time.
template <Direction kDirection>
class ValueBand {
 public:
  WARPVET_DEVICE ValueBand(const Job& job, const WorkItem<kDirection>& item, int band)
      : job_(job), item_(item), band_(band) {}

  WARPVET_DEVICE Strip<Fragment> read_state(int slab) const {
    Strip<Fragment> sums = strip_of([&](int block) {
      const bool has_diagonal = kErases && item_.is_transition && kSlab * slab + kBand * block == first_value();
      return Fragment::of(
          [&](int at) { return has_diagonal && Fragment::row(at) == Fragment::column(at) ? 1.0F : 0.0F; });
    });
    if (const StateView state = item_.entering_state(); state.data != nullptr) state.read(slab, first_value(), sums);
    if (job_.scrubs() && item_.starts_from_callers())
      sums = strip_of([&](int block) { return finite_or_zero(sums[block]); });
    return sums;
  }

  WARPVET_DEVICE void write_state(int slab, const Strip<Fragment>& sums) {
    if (const StateView state = item_.leaving_state(); state.data != nullptr)
      state.write(slab, first_value(), sums, writer);
  }

  /// With nothing erased, a summary's P is the product of its decays. A thread of the first warpgroup takes every
  /// 128th key.
  WARPVET_DEVICE void add_decay(const Factors& factors) {
    WARPVET_UNROLLED (int at = 0; at < kDecaysAThread; ++at)
      decays_[at] *= factors.decay[kGate == Gate::channel ? (threadIdx.x + at * kWarpgroup) % kKeys : 0];
  }

  WARPVET_DEVICE void write_decay() const {
    if (!item_.summarises || item_.first_slab != 0 || threadIdx.x >= min(kKeys, kWarpgroup)) return;
    WARPVET_UNROLLED (int at = 0; at < kDecaysAThread; ++at)
      item_.transition()[threadIdx.x + at * kWarpgroup] = decays_[at];
  }

  /// For the gradients, if there is room for them.
  WARPVET_DEVICE void keep_state(char* states, const Chunk& chunk, int slab, const Strip<Packed>& state) const {
    if (states == nullptr || value_slab() >= job_.value_slabs) return;
    const int tile = value_slab() * kKeySlabs + slab;
    store_blocked(states + chunk.index * job_.state_bytes() + tile * kSlabBytes, band_ % kBlocks, state);
  }

  WARPVET_DEVICE void keep_update(const Chunk& chunk, const Strip<Packed>& update) const {
    if (job_.updates == nullptr || value_slab() >= job_.value_slabs) return;
    store_blocked(job_.updates + chunk.index * job_.update_bytes() + value_slab() * kSlabBytes, band_ % kBlocks,
                  update);
  }

  WARPVET_DEVICE Strip<Packed> load(Swizzled tile) const { return load_band(tile, band_); }

  /// In this warp's band of a tile that it has read, until `load` takes it back.
  WARPVET_DEVICE void park(Swizzled tile, const Strip<Packed>& strip) const {
    __syncwarp();
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) store_transposed(tile, block, band_, strip[block]);
    __syncwarp();
  }

  /// Y = w * v - (e * E) S, from the product of the state and the erasing tile.
  template <class Tiles>
  WARPVET_DEVICE Strip<Fragment> residual(const Tiles& stage, const Strip<Fragment>& recalled) const {
    const Factors& factors = stage.factors();
    return strip_of([&](int block) {
      const auto given = [&](Swizzled tile) { return unpack(load_transposed(tile, block, band_)); };
      const Fragment known = recalled[block] * columns(factors.erasing, block);
      if constexpr (kErase == Erase::scalar) return (given(stage.values()) - known) * columns(factors.beta, block);
      return given(stage.values()) * given(stage.w()) - known;
    });
  }

  /// O, or dY, as `write` takes it.
  template <class Tiles>
  WARPVET_DEVICE Strip<Packed> turn(const Strip<Fragment>& result, const Tiles& stage) {
    return writer.turn_band(result, stage.values(), band_);
  }

  WARPVET_DEVICE void write(const Strip<Packed>& pieces, const Chunk& chunk) const {
    Writer::store_band(pieces, item_.kIsForward ? job_.out.o : job_.d_y_rows, chunk, first_value(),
                       job_.problem.value_size);
  }

  WARPVET_DEVICE void report() const { writer.report(job_, item_.sequence(), item_.head); }

  Writer writer;

 private:
  static constexpr int kDecaysAThread = (kKeys + kWarpgroup - 1) / kWarpgroup;

  WARPVET_DEVICE int value_slab() const { return item_.first_slab + band_ / kBlocks; }
  WARPVET_DEVICE int first_value() const { return item_.first_column + kBand * band_; }

  const Job& job_;
  const WorkItem<kDirection>& item_;
  int band_;
  float decays_[2] = {1, 1};
};

WARPVET_DEVICE void decay_state(Strip<Fragment>& state, int slab, const Factors& factors) {
  if constexpr (kGate == Gate::channel) scale_columns(state, factors.decay + kSlab * slab);
  if constexpr (kGate == Gate::scalar) {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) state[block] *= Fragment::filled(factors.decay[0]);
  }
}

WARPVET_DEVICE Strip<Packed> scaled(const Strip<Fragment>& strip, const float* factors) {
  return strip_of([&](int block) { return pack(strip[block] * columns(factors, block)); });
}

WARPVET_DEVICE Strip<Packed> scaled(const Strip<Packed>& strip, const float* factors) {
  return strip_of([&](int block) { return pack(unpack(strip[block]) * columns(factors, block)); });
}

/// db on each channel comes through the most roundings. So there, what T multiplies goes in as two 16-bit parts.
inline constexpr bool kSolvesInTwoParts = kErase == Erase::channel;

WARPVET_DEVICE Strip<Packed> rounded_off(const Strip<Fragment>& strip) {
  return strip_of([&](int block) { return rounded_off(strip[block]); });
}

/// Stores a band of dY, and its share of each token's v . dY. That takes dY rounded as in k . de, which cancels much of
/// it.
WARPVET_DEVICE void take_scalar_d_y(Swizzled tile, int band, const Strip<Packed>& d_y, const Strip<Packed>& v,
                                    float* shares) {
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) store_transposed(tile, block, band, d_y[block]);
  store_column_sums(strip_of([&](int block) { return unpack(d_y[block]) * unpack(v[block]); }),
                    [&](int block) { return shares + kBand * block; });
  __syncwarp();
}

/// What multiplies the erasing tile in dS, from dY.
WARPVET_DEVICE Strip<Packed> erased_gradient(const Strip<Fragment>& d_y, const Factors& factors) {
  return strip_of([&](int block) {
    Fragment factor = -columns(factors.erasing, block);
    if constexpr (kErase == Erase::scalar) factor *= columns(factors.beta, block);
    return pack(d_y[block] * factor);
  });
}

}  // namespace warpvet::recurrence::chunked
