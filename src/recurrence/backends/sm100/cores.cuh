// The products of a warp that scans, on Blackwell. V lies on the lanes of tensor memory, which holds the state and
// every left operand. fused/scan.cuh has the equations, and sm90/cores.cuh describes each function.
//
// The warps turn sums into the next operands, and the first of them then issues the products. A result goes out while
// the state's product runs:
//
//   forward  warps     S        Y            U          O
//            products    k S  q S    T Y       A U  k^T U
//   reverse  warps     dS, dO            dU       dY      dY out
//            products    k dS  A^T dO  q^T dO  T^T dU  e^T dY
#pragma once

#include "recurrence/backends/chunked/scan_steps.cuh"
#include "recurrence/backends/chunked/storage.hpp"
#include "recurrence/device/sm100/tcgen05.cuh"
#include "recurrence/math/record.cuh"

namespace warpvet::recurrence::sm100 {

/// A wide state leaves no room for all the rest at once. There the later operands take the place of the state's, and
/// two sums that are never needed together share one.
struct ScanColumns {
  // Sums.
  static constexpr u32 kState = 0;
  static constexpr u32 kFromState = kState + (kIsWide ? 4 : 2) * kSumColumns;  ///< q S, or k dS'
  static constexpr u32 kFromPairs = kFromState + kSumColumns;                  ///< A U, or A^T dO
  static constexpr u32 kSolved = kFromPairs + (kIsWide ? 0 : kSumColumns);     ///< k S and then U, or dY
  // Operands.
  static constexpr u32 kEntering = kSolved + kSumColumns;                            ///< S, or dS'
  static constexpr u32 kUnsolved = kEntering + (kIsWide ? 0 : 2 * kOperandColumns);  ///< Y, or dU, in two parts
  static constexpr u32 kValues = kUnsolved + 2 * kOperandColumns;  ///< U; or dO, and then dY for the state
  static constexpr u32 kWritten = kValues + kOperandColumns;       ///< U or dO, for the state
  static_assert(kWritten + kOperandColumns <= kTensorColumns);
  /// Between the steps of a scan, each warpgroup has this many sums after the state.
  static constexpr u32 kSumsAGroup = 3;
};

class Cores : ScanColumns {
 public:
  WARPVET_DEVICE static void start(CoreStorage& storage, int bands) {
    if (threadIdx.x == 0) {
      Handover(storage.operands_ready).init_for_warps(bands);
      Handover(storage.sums_ready).init_for_products();
      Handover(storage.state_ready).init_for_products();
      WARPVET_UNROLLED (int group = 0; group < kMostSlabs; ++group)
        Handover(storage.products_ready[group]).init_for_products();
    }
    allocate_columns<kTensorColumns>(storage.tensor_memory);
  }

  WARPVET_DEVICE Cores(const CoreStorage& storage, int warp, int slabs)
      : band(Lanes(0, warp, slabs).band),
        warp_(warp),
        slabs_(slabs),
        memory_(storage.tensor_memory),
        operands_(storage.operands_ready),
        sums_(storage.sums_ready),
        state_(storage.state_ready),
        products_(storage.products_ready[warp / kBlocks]) {}

  template <class Band>
  WARPVET_DEVICE void read_state(const Band& values) {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab)
      lanes().store(kState + slab * kSumColumns, values.read_state(slab));
    wait_for_stores();
  }

  template <class Band>
  WARPVET_DEVICE void write_state(Band& values) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab)
      values.write_state(slab, lanes().load(kState + slab * kSumColumns));
    free_columns<kTensorColumns>(memory_, kBlocks * slabs_);
  }

  template <Pass kPass, bool kInTurn = kIsWide, class Tiles, class Wait, class Give>
  WARPVET_DEVICE void forward(const Job& job, ValueBand<Direction::forward>& values, const Chunk& chunk,
                              const Tiles& tiles, Wait before_pairs, Give give) {
    constexpr bool kReads = kPass == Pass::results;
    constexpr bool kStartsAlone = kErases || (kReads && kIsWide);
    const Factors& factors = tiles.factors();
    enter<kErases || kReads>(
        factors, [&](int slab, const Strip<Packed>& kept) { values.keep_state(job.states, chunk, slab, kept); });
    if constexpr (kStartsAlone) {
      hand_over([&] {
        if constexpr (kErases) from_state(kSolved, tiles.erasing());
        if constexpr (!kIsWide) sums_.signal_after_products();
        if constexpr (kReads) from_state(kFromState, tiles.reading());
        if constexpr (kIsWide) sums_.signal_after_products();
      });
      sums_.wait_as_warp();
    }
    Strip<Packed> update;
    if constexpr (kErases) {
      const Strip<Fragment> u = solve(values.residual(tiles, lanes().load(kSolved)), tiles.inverse().rows());
      update = pack(u);
      lanes().store(kWritten, scaled(u, factors.writing));
    } else {
      update = values.load(tiles.values());
      lanes().store(kWritten, scaled(update, factors.writing));
    }
    if constexpr (kReads) lanes().store(kValues, update);
    before_pairs();
    hand_over([&] {
      if constexpr (kReads) {
        if constexpr (!kStartsAlone) from_state(kFromState, tiles.reading());
        core().product(kFromPairs, false, kValues, tiles.pairs().columns());
        sums_.signal_after_products();
      }
      add_to_state(kWritten, tiles.writing());
      state_.signal_after_products();
    });
    if constexpr (kErases) values.keep_update(chunk, update);
    if constexpr (kReads) give(joined(factors.reading));
    state_.wait_as_warp();
  }

  template <Pass kPass, class Tiles, class Keep, class Give>
  WARPVET_DEVICE void reverse(const ValueBand<Direction::reverse>& values, const Tiles& tiles, Keep keep, Give give) {
    constexpr bool kHasDy = kErases || kPass == Pass::results;
    const Factors& factors = tiles.factors();
    enter<kHasDy>(factors, keep);
    if constexpr (kHasDy && kIsWide) {
      hand_over([&] {
        from_state(kFromState, tiles.writing());
        sums_.signal_after_products();
      });
      sums_.wait_as_warp();
    }
    const Strip<Packed> d_o = values.load(tiles.values());
    if constexpr (kHasDy) lanes().store(kValues, d_o);
    lanes().store(kWritten, scaled(d_o, factors.reading));
    hand_over([&] {
      if constexpr (kHasDy) {
        if constexpr (!kIsWide) from_state(kFromState, tiles.writing());
        core().product(kFromPairs, false, kValues, tiles.pairs().rows());
        sums_.signal_after_products();
      }
      add_to_state(kWritten, tiles.reading());
      if constexpr (!kErases) state_.signal_after_products();
    });
    if constexpr (kHasDy) {
      Strip<Fragment> d_y = joined(factors.writing);
      if constexpr (kErases) {
        d_y = solve(d_y, tiles.inverse().columns());
        lanes().store(kValues, erased_gradient(d_y, factors));
        hand_over([&] {
          add_to_state(kValues, tiles.erasing());
          state_.signal_after_products();
        });
      }
      if constexpr (kPass == Pass::results) give(d_y);
    }
    state_.wait_as_warp();
  }

  template <int kCount, class Add>
  WARPVET_DEVICE void multiply(int slabs, Strip<Fragment> (&sums)[kCount], Add add) {
    static_assert(!kIsWide && kCount <= kSumsAGroup &&
                  kFromState + kMostSlabs * kSumsAGroup * kSumColumns <= kTensorColumns);
    const u32 first = kFromState + warp_ / kBlocks * kSumsAGroup * kSumColumns;
    fence_before_sync();
    sync_warpgroup(warp_ / kBlocks);
    fence_after_sync();
    if (warp_ % kBlocks == 0 && is_elected()) {
      u32 begun = 0;
#pragma unroll 1
      for (int slab = 0; slab < slabs; ++slab) {
        add(slab, [&](int index, const auto& left, const auto& right) {
          TensorCore(memory_, 1).product(first + index * kSumColumns, (begun >> index & 1) != 0, left, right);
          begun |= 1 << index;
        });
      }
      products_.signal_after_products();
    }
    products_.wait_as_warp();
    WARPVET_UNROLLED (int index = 0; index < kCount; ++index) {
      const Strip<Fragment> found = Lanes(memory_, warp_ % kBlocks, 1).load(first + index * kSumColumns);
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) sums[index][block] += found[block];
    }
  }

  WARPVET_DEVICE void leave_scan(int slabs) const { sync_tensor_memory(kBlocks * slabs); }
  WARPVET_DEVICE void resume_scan(int slabs) const { sync_tensor_memory(kBlocks * slabs); }

  // The state takes no registers here.
  WARPVET_DEVICE void set_aside(Blocked /*first*/, Blocked /*second*/) const {}
  WARPVET_DEVICE void take_back(Blocked /*first*/, Blocked /*second*/) const {}

  int band;

 private:
  WARPVET_DEVICE Lanes lanes() const { return {memory_, warp_, slabs_}; }
  WARPVET_DEVICE TensorCore core() const { return {memory_, slabs_}; }

  /// Once every warp has stored its operands, one thread calls `issue`.
  template <class Issue>
  WARPVET_DEVICE void hand_over(Issue issue) {
    operands_.signal_as_warp();
    if (warp_ != 0) return;
    operands_.wait_as_warp();
    if (is_elected()) issue();
    __syncwarp();
  }

  /// Decays the state, and if it `kIsOperand` makes one of what it was.
  template <bool kIsOperand, class Keep>
  WARPVET_DEVICE void enter(const Factors& factors, Keep keep) const {
    __syncwarp();
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
      Strip<Fragment> state = lanes().load(kState + slab * kSumColumns);
      const Strip<Packed> entering = pack(state);
      if constexpr (kIsOperand) lanes().store(kEntering + slab * kOperandColumns, entering);
      decay_state(state, slab, factors);
      if constexpr (kDecays) lanes().store(kState + slab * kSumColumns, state);
      keep(slab, entering);
    }
  }

  template <class Keys>
  WARPVET_DEVICE void from_state(u32 sums, Keys keys) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab)
      core().product(sums, slab > 0, kEntering + slab * kOperandColumns, keys.slab(slab).columns());
  }

  template <class Keys>
  WARPVET_DEVICE void add_to_state(u32 values, Keys keys) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; slab += kPartSlabs)
      core().product(kState + slab * kSumColumns, true, values, keys.slab(slab).rows(), kPartSlabs * kSlab);
  }

  template <class Inverse>
  WARPVET_DEVICE Strip<Fragment> solve(const Strip<Fragment>& values, const Inverse& inverse) {
    __syncwarp();
    lanes().store(kUnsolved, pack(values));
    if constexpr (kSolvesInTwoParts) lanes().store(kUnsolved + kOperandColumns, rounded_off(values));
    hand_over([&] {
      core().product(kSolved, false, kUnsolved, inverse);
      if constexpr (kSolvesInTwoParts) core().product(kSolved, true, kUnsolved + kOperandColumns, inverse);
      sums_.signal_after_products();
    });
    sums_.wait_as_warp();
    return lanes().load(kSolved);
  }

  /// Waits for the two sums.
  WARPVET_DEVICE Strip<Fragment> joined(const float* factors_for_state) {
    sums_.wait_as_warp();
    const Strip<Fragment> from_state = lanes().load(kFromState);
    const Strip<Fragment> from_pairs = lanes().load(kFromPairs);
    return strip_of(
        [&](int block) { return from_state[block] * columns(factors_for_state, block) + from_pairs[block]; });
  }

  int warp_, slabs_;
  u32 memory_;
  Handover operands_, sums_, state_, products_;
};

/// The scan has all of tensor memory, so the warps that make its records use mma.sync.
template <bool kReading, bool kErasing>
struct UndecayedPairs {
  PairStrips sums;

  WARPVET_DEVICE void start(Swizzled q, Swizzled k, int band) {
    __syncwarp();
    sums = pairs_by_warp<kReading, kErasing>(q, k, band);
  }

  WARPVET_DEVICE void await() const {}
};

}  // namespace warpvet::recurrence::sm100

namespace warpvet::recurrence::fused {

using sm100::Cores;
using sm100::UndecayedPairs;

}  // namespace warpvet::recurrence::fused
