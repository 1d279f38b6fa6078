// The forward and reverse scans, with results or for their states alone: a block for each work item.
//
//   forward   U = T (w*v - (e*E) S)              O = (q*E) S + A U        S' = E_last*S + (k*R)^T U
//   reverse   dY = T^T (A^T dO + (k*R) dS')      dS = E_last*dS' + (q*E)^T dO - (e*E)^T dY
//
// All of it is transposed: V lies on the lanes, and every left operand is in tensor memory.
//
// Warps:  one for each band of V, which turns sums into the next operands; one that issues the products; three that
//         load, stages ahead. The first two take turns, and a result goes out while the state's product runs:
//
//           forward  bands     S        Y            U          O
//                    products    k S  q S    T Y       A U  k^T U
//           reverse  bands     dS, dO            dU       dY      dY out
//                    products    k dS  A^T dO  q^T dO  T^T dU  e^T dY
//
// Tensor memory: as in ScanColumns.
// Global: writes O, and for a backward S^T and U^T of each chunk; in reverse, dY and dS'^T. A summary writes Z and P.
#pragma once

#include "recurrence/backends/chunked/scan_steps.cuh"
#include "recurrence/device/sm100/tcgen05.cuh"

namespace warpvet::recurrence::sm100 {

struct ScanColumns {
  // Sums.
  static constexpr u32 kState = 0;
  static constexpr u32 kFromState = kState + 2 * kSumColumns;  ///< q S, or k dS'
  static constexpr u32 kFromPairs = kFromState + kSumColumns;  ///< A U, or A^T dO
  static constexpr u32 kSolved = kFromPairs + kSumColumns;     ///< k S and then U, or dY
  // Operands.
  static constexpr u32 kEntering = kSolved + kSumColumns;            ///< S, or dS'
  static constexpr u32 kUnsolved = kEntering + 2 * kOperandColumns;  ///< Y, or dU, in two parts
  static constexpr u32 kValues = kUnsolved + 2 * kOperandColumns;    ///< U; or dO, and then dY for the state
  static constexpr u32 kWritten = kValues + kOperandColumns;         ///< U or dO, for the state
  static constexpr u32 kEnd = kWritten + kOperandColumns;
  static_assert(kEnd <= kTensorColumns);
};

struct Turns {
  Handover operands, sums, state;

  template <class Storage>
  WARPVET_DEVICE explicit Turns(const Storage& storage)
      : operands(storage.operands_ready), sums(storage.sums_ready), state(storage.state_ready) {}
};

template <Pass kPass>
struct ScanProducts : ScanColumns {
  TensorCore core;
  Turns turns;

  WARPVET_DEVICE void forward(const Stage<Direction::forward>& stage) {
    turns.operands.wait();
    if constexpr (kErases) {
      from_state(kSolved, stage.erasing());
      turns.sums.signal_after_products();
    }
    if constexpr (kPass == Pass::results) from_state(kFromState, stage.reading());
    if constexpr (kErases) solve(stage.inverse().rows());
    if constexpr (kPass == Pass::results) {
      core.product(kFromPairs, false, kValues, stage.pairs().columns());
      turns.sums.signal_after_products();
    }
    add_to_state(kWritten, stage.writing());
    turns.state.signal_after_products();
  }

  WARPVET_DEVICE void reverse(const Stage<Direction::reverse>& stage) {
    turns.operands.wait();
    if constexpr (kErases || kPass == Pass::results) {
      from_state(kFromState, stage.writing());
      core.product(kFromPairs, false, kValues, stage.pairs().rows());
      turns.sums.signal_after_products();
    }
    add_to_state(kWritten, stage.reading());
    if constexpr (kErases) {
      solve(stage.inverse().columns());
      add_to_state(kValues, stage.erasing());
    }
    turns.state.signal_after_products();
  }

  template <class Keys>
  WARPVET_DEVICE void from_state(u32 sums, Keys keys) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
      core.product(sums, slab > 0, kEntering + slab * kOperandColumns, keys.slab(slab).columns());
    }
  }

  template <class Keys>
  WARPVET_DEVICE void add_to_state(u32 values, Keys keys) const {
    core.product(kState, true, values, keys.rows(), kKeySlabs * kSlab);
  }

  /// Returns when the bands have made operands of the solution.
  template <class Inverse>
  WARPVET_DEVICE void solve(const Inverse& inverse) {
    turns.operands.wait();
    core.product(kSolved, false, kUnsolved, inverse);
    if constexpr (kSolvesInTwoParts) core.product(kSolved, true, kUnsolved + kOperandColumns, inverse);
    turns.sums.signal_after_products();
    turns.operands.wait();
  }
};

template <Direction kDirection, Pass kPass>
struct ScanBand : ScanColumns {
  static constexpr bool kHasResults = kPass == Pass::results;

  Lanes lanes;
  ValueBand<kDirection> band;
  Turns turns;

  WARPVET_DEVICE void forward(const Chunk& chunk, const Stage<kDirection>& stage) {
    const Factors& factors = stage.factors();
    if constexpr (kErases) {
      take_turn();
      const Strip<Fragment> u = solve(band.residual(stage, lanes.load(kSolved)));
      if constexpr (kHasResults) lanes.store(kValues, pack(u));
      lanes.store(kWritten, scaled(u, factors.writing));
      turns.operands.signal_as_warp();
      band.keep_update(chunk, pack(u));
    } else {
      offer(stage.values(), factors.writing);
    }
    if constexpr (kHasResults) band.write(joined(factors.reading), stage, chunk);
  }

  WARPVET_DEVICE void reverse(const Chunk& chunk, const Stage<kDirection>& stage) {
    const Factors& factors = stage.factors();
    offer(stage.values(), factors.reading);
    if constexpr (kErases || kHasResults) {
      Strip<Fragment> d_y = joined(factors.writing);
      if constexpr (kErases) {
        d_y = solve(d_y);
        lanes.store(kValues, erased_gradient(d_y, factors));
        turns.operands.signal_as_warp();
      }
      if constexpr (kHasResults) band.write(d_y, stage, chunk);
    }
  }

  WARPVET_DEVICE void enter(const Chunk& chunk, const Stage<kDirection>& stage, char* kept) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
      Strip<Fragment> state = lanes.load(kState + slab * kSumColumns);
      const Strip<Packed> entering = pack(state);
      lanes.store(kEntering + slab * kOperandColumns, entering);
      decay_state(state, slab, stage.factors());
      if constexpr (kDecays) lanes.store(kState + slab * kSumColumns, state);
      if constexpr (kHasResults || kDirection == Direction::forward) band.keep_state(kept, chunk, slab, entering);
    }
  }

  WARPVET_DEVICE void take_turn() {
    turns.operands.signal_as_warp();
    turns.sums.wait_as_warp();
  }

  WARPVET_DEVICE void offer(Swizzled tile, const float* factors_for_state) {
    const Strip<Packed> values = band.load(tile);
    lanes.store(kValues, values);
    lanes.store(kWritten, scaled(values, factors_for_state));
    turns.operands.signal_as_warp();
  }

  WARPVET_DEVICE Strip<Fragment> solve(const Strip<Fragment>& values) {
    lanes.store(kUnsolved, pack(values));
    if constexpr (kSolvesInTwoParts) lanes.store(kUnsolved + kOperandColumns, rounded_off(values));
    take_turn();
    return lanes.load(kSolved);
  }

  /// Waits for the two sums.
  WARPVET_DEVICE Strip<Fragment> joined(const float* factors_for_state) {
    turns.sums.wait_as_warp();
    const Strip<Fragment> from_state = lanes.load(kFromState);
    const Strip<Fragment> from_pairs = lanes.load(kFromPairs);
    return strip_of(
        [&](int block) { return from_state[block] * columns(factors_for_state, block) + from_pairs[block]; });
  }
};

template <Pass kPass, Direction kDirection>
WARPVET_DEVICE void issue_products(const Job& job, const WorkItem<kDirection>& item, u32 memory) {
  ScanProducts<kPass> products{{}, TensorCore(memory, job.slabs), Turns(Stage<kDirection>::storage())};
  Stage<kDirection> stage;
  for (int step = 0; step < item.chunks(); ++step, stage.advance()) {
    stage.wait_until_filled();
    if constexpr (kDirection == Direction::forward) products.forward(stage);
    if constexpr (kDirection == Direction::reverse) products.reverse(stage);
  }
}

template <Pass kPass, Direction kDirection>
WARPVET_DEVICE void scan_band(const Job& job, const WorkItem<kDirection>& item, const Lanes& lanes) {
  constexpr bool kIsForward = kDirection == Direction::forward;
  ScanBand<kDirection, kPass> it{{}, lanes, ValueBand(job, item, lanes.band), Turns(Stage<kDirection>::storage())};
  WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
    lanes.store(ScanColumns::kState + slab * kSumColumns, it.band.read_state(slab));
  }
  wait_for_stores();
  Stage<kDirection> stage;
  for (int step = 0; step < item.chunks(); ++step, stage.advance()) {
    const Chunk chunk = item.chunk(step);
    stage.wait_until_filled();
    __syncwarp();
    if constexpr (kPass == Pass::states && !kErases) it.band.add_decay(stage.factors());
    it.enter(chunk, stage, kIsForward ? job.states : job.d_states);
    if constexpr (kIsForward) it.forward(chunk, stage);
    if constexpr (!kIsForward) it.reverse(chunk, stage);
    it.turns.state.wait_as_warp();
    stage.release();
  }
  WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
    it.band.write_state(slab, lanes.load(ScanColumns::kState + slab * kSumColumns));
  }
  if constexpr (kPass == Pass::states && !kErases) it.band.write_decay();
  it.band.report();
}

template <Direction kDirection, Pass kPass>
WARPVET_DEVICE void scan(const Job& job) {
  static_assert(kKeySlabs <= kMostSlabs);
  const WorkItem<kDirection> item(job, kPass);
  if (!item.exists()) return;
  const auto& storage = Stage<kDirection>::storage();
  const int warp = warp_index();
  const int bands = kBlocks * job.slabs;
  if (threadIdx.x == 0) {
    Stage<kDirection>::init_ring(kLoadingWarps, bands);
    const Turns turns(storage);
    turns.operands.init_for_warps(bands);
    turns.sums.init_for_products();
    turns.state.init_for_products();
  }
  const TensorMemory<kTensorColumns> memory(storage.tensor_memory);
  if (warp < bands) {
    scan_band<kPass>(job, item, Lanes(memory.address, warp, job.slabs));
    memory.free(bands);
  } else if (warp > bands) {
    fill_stages<kPass>(job, item, loading_team(bands));
  } else if (is_elected()) {
    issue_products<kPass>(job, item, memory.address);
  }
}

}  // namespace warpvet::recurrence::sm100
