// The forward and reverse scans: a block for each work item. The equations are those of fused/scan.cuh.
//
// A chunk's tiles would not fit in shared memory together. So they stream through a ring, a pair of slabs at a time, in
// the order of their use:
//
//   forward   q*E | e*E | w | v  | A, T | k*R
//   reverse   k*R |         | dO | A, T | q*E | e*E
//
// Where the Config's scans make A, they take q | k | v, and in reverse k | q | dO. The last four warps make it.
//
// Warps:  one for each band of V, which holds its part of the state in fp32. All of them load, three places ahead.
// Global: writes O, and for a backward S^T and U^T of each chunk; in reverse, dY and dS'^T. A summary writes Z and P.
#pragma once

#include "recurrence/backends/chunked/scan_steps.cuh"
#include "recurrence/backends/sm80/copier.cuh"
#include "recurrence/math/record.cuh"
#include "recurrence/math/warp_products.cuh"

namespace warpvet::recurrence::sm80 {

static_assert(sizeof(ScanStorage<kConfig>) <= kMostSharedBytes);

inline constexpr int kScanThreads = 32 * kMostBands;
inline constexpr int kKeyLoads = (kKeySlabs + kMostSlabs - 1) / kMostSlabs;
inline constexpr int kSlabsALoad = kKeySlabs / kKeyLoads;

/// The number of each tile's first load, in a step.
template <Direction kDirection>
struct Order {
  static constexpr bool kIsForward = kDirection == Direction::forward;
  static constexpr int kErasingLoads = kErases ? kKeyLoads : 0;
  static constexpr int kGateLoads = kIsForward && kErase == Erase::channel ? 1 : 0;

  static constexpr int kValues = kScansPair ? 2 : kKeyLoads + (kIsForward ? kErasingLoads : 0) + kGateLoads;
  static constexpr int kPairs = kValues + 1;
  static constexpr int kLastKeys = kScansPair ? 1 : kPairs + 1;
  static constexpr int kReading = kIsForward ? 0 : kLastKeys;
  static constexpr int kErasing = kReading + kKeyLoads;
  static constexpr int kWriting = kIsForward ? kLastKeys : 0;
  static constexpr int kLoads = 2 * kKeyLoads + kErasingLoads + kGateLoads + (kScansPair ? 1 : 2);
};

/// A warp may use the last two tiles that it has taken.
template <Direction kDirection>
class Ring : Order<kDirection> {
 public:
  WARPVET_DEVICE Ring(const Job& job, const WorkItem<kDirection>& item, bool has_results)
      : job_(job), item_(item), has_results_(has_results), loading_(item.chunk(0)) {
    WARPVET_UNROLLED (int number = 0; number < kAhead; ++number) load(number, number);
  }

  /// The whole block takes every tile, in order.
  WARPVET_DEVICE Swizzled take(int number) {
    wait_for_groups<kAhead - 1>();
    __syncthreads();
    const int coming = (number + kAhead) % Ring::kLoads;
    if (coming == 0) loading_ = item_.chunk(++loading_step_);
    load(coming, place_ + kAhead < kPlaces ? place_ + kAhead : place_ + kAhead - kPlaces);
    const Swizzled tile = view(storage().ring[place_]);
    place_ = place_ + 1 < kPlaces ? place_ + 1 : 0;
    return tile;
  }

  /// They come with a step's first tile.
  WARPVET_DEVICE static Factors& factors(int step) { return storage().factors[step & 1]; }

 private:
  static constexpr int kPlaces = ScanStorage<kConfig>::kPlaces;
  static constexpr int kAhead = kPlaces - 2;
  static_assert(kAhead <= Ring::kLoads);

  WARPVET_DEVICE static auto& storage() { return shared_storage<ScanStorage<kConfig>>(); }

  WARPVET_DEVICE void load(int number, int place) const {
    if (loading_step_ < item_.chunks()) copy(number, storage().ring[place]);
    commit_pieces();
  }

  WARPVET_DEVICE void copy(int number, SwizzledTile<kMostSlabs>& to) const {
    const Operands& in = job_.problem.in;
    const Record& record = record_of(job_, loading_);
    const Copier<kScanThreads> copier{loading_};
    const auto keys = [&](int first_load, const auto& decayed, const Rows& raw) {
      if (number < first_load || number >= first_load + kKeyLoads) return;
      const int first = (number - first_load) * kSlabsALoad;
      if constexpr (kGate == Gate::channel) {
        copier.bytes(&to, decayed.bytes + first * kSlabBytes, kSlabsALoad * kSlabBytes);
      } else {
        copier.slabs(to, key_slabs(job_, job_.k, raw, job_.problem.key_head(item_.head), first, kSlabsALoad));
      }
    };
    const auto values = [&](const Rows& rows) {
      copier.slabs(to, value_slabs(job_, job_.v, rows, item_.head, item_.first_slab, job_.slabs));
    };
    if (number == 0) copier.whole(factors(loading_step_), record.factors);
    if (has_results_ || !Ring::kIsForward) keys(Ring::kReading, record.reading, in.q);
    if constexpr (kErases) keys(Ring::kErasing, record.erasing, in.k);
    if (has_results_ || Ring::kIsForward || kErases) keys(Ring::kWriting, record.writing, in.k);
    if (Ring::kGateLoads > 0 && number == Ring::kValues - 1) values(in.w);
    if (number == Ring::kValues) values(Ring::kIsForward ? in.v : job_.out.o);
    if (number != Ring::kPairs) return;
    if (has_results_ || (kErases && !Ring::kIsForward)) copier.bytes(to.bytes, &record.pairs, kSlabBytes);
    if constexpr (kErases) copier.bytes(to.bytes + kSlabBytes, &record.inverse, kSlabBytes);
  }

  const Job& job_;
  const WorkItem<kDirection>& item_;
  bool has_results_;
  Chunk loading_;
  int loading_step_ = 0, place_ = 0;
};

/// What ValueBand asks of a chunk's tiles.
struct ValueTiles {
  const Factors& own_factors;
  Swizzled own_w, own_values;

  WARPVET_DEVICE const Factors& factors() const { return own_factors; }
  WARPVET_DEVICE Swizzled w() const { return own_w; }
  WARPVET_DEVICE Swizzled values() const { return own_values; }
};

template <Direction kDirection>
class Scan : Order<kDirection> {
 public:
  WARPVET_DEVICE Scan(const Job& job, const WorkItem<kDirection>& item, bool has_results)
      : job_(job),
        item_(item),
        has_results_(has_results),
        works_(warp_index() < kBlocks * job.slabs),
        ring_(job, item, has_results),
        band_(job, item, warp_index()) {}

  WARPVET_DEVICE void run() {
    if (works_) {
      WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) state_[slab] = band_.read_state(slab);
    }
#pragma unroll 1
    for (int step = 0; step < item_.chunks(); ++step) {
      if constexpr (Scan::kIsForward) forward(item_.chunk(step), ring_.factors(step));
      if constexpr (!Scan::kIsForward) reverse(item_.chunk(step), ring_.factors(step));
      if (!kErases && !has_results_) band_.add_decay(ring_.factors(step));
    }
    if (!works_) return;
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) band_.write_state(slab, state_[slab]);
    if constexpr (!kErases) band_.write_decay();
    band_.report();
  }

 private:
  WARPVET_DEVICE void forward(const Chunk& chunk, const Factors& factors) {
    Strip<Fragment> o{}, u{};
    for_keys(Scan::kReading, [&](int slab, Swizzled keys) {
      const Strip<Packed> entering = pack(state_[slab]);
      band_.keep_state(job_.states, chunk, slab, entering);
      if (has_results_) add_product<Terms::columns>(o, entering, keys);
    });
    if constexpr (kErases) {
      for_keys(Scan::kErasing, [&](int slab, Swizzled keys) {
        add_product<Terms::columns>(u, [&](int term) { return pack(state_[slab][term]); }, keys);
      });
    }
    if constexpr (kScansPair) make_pairs(factors);
    const Swizzled w = Scan::kGateLoads > 0 ? ring_.take(Scan::kValues - 1) : Swizzled{};
    const ValueTiles tiles{factors, w, ring_.take(Scan::kValues)};
    if (kErases && works_) u = band_.residual(tiles, u);
    const Blocked pairs = take_pairs();
    Strip<Packed> written;
    if (works_) {
      Strip<Packed> update;
      if constexpr (kErases) {
        u = solve<Terms::rows, Reach::earlier>(u, pairs.slab(1));
        update = pack(u);
        written = scaled(u, factors.writing);
        band_.keep_update(chunk, update);
      } else {
        update = band_.load(tiles.values());
        written = scaled(update, factors.writing);
      }
      if (has_results_) {
        scale_columns(o, factors.reading);
        add_product<Terms::columns, Reach::earlier>(o, update, pairs);
        band_.write(band_.turn(o, tiles), chunk);
      }
    }
    for_keys(Scan::kWriting, [&](int slab, Swizzled keys) {
      decay_state(state_[slab], slab, factors);
      add_product<Terms::rows>(state_[slab], written, keys);
    });
  }

  WARPVET_DEVICE void reverse(const Chunk& chunk, const Factors& factors) {
    const bool has_d_y = kErases || has_results_;
    Strip<Fragment> d_y{};
    for_keys(Scan::kWriting, [&](int slab, Swizzled keys) {
      if (!has_d_y) return;
      const Strip<Packed> entering = pack(state_[slab]);
      if (has_results_) band_.keep_state(job_.d_states, chunk, slab, entering);
      add_product<Terms::columns>(d_y, entering, keys);
    });
    if constexpr (kScansPair) make_pairs(factors);
    const ValueTiles tiles{factors, {}, ring_.take(Scan::kValues)};
    const Blocked pairs = take_pairs();
    Strip<Packed> read, erased;
    if (works_) {
      const Strip<Packed> d_o = band_.load(tiles.values());
      read = scaled(d_o, factors.reading);
      if (has_d_y) {
        scale_columns(d_y, factors.writing);
        add_product<Terms::rows, Reach::later>(d_y, d_o, pairs);
      }
      if constexpr (kErases) {
        d_y = solve<Terms::columns, Reach::later>(d_y, pairs.slab(1));
        erased = erased_gradient(d_y, factors);
      }
      if (has_results_) band_.write(band_.turn(d_y, tiles), chunk);
    }
    for_keys(Scan::kReading, [&](int slab, Swizzled keys) {
      decay_state(state_[slab], slab, factors);
      add_product<Terms::rows>(state_[slab], read, keys);
    });
    if constexpr (kErases)
      for_keys(Scan::kErasing, [&](int slab, Swizzled keys) { add_product<Terms::rows>(state_[slab], erased, keys); });
  }

  WARPVET_DEVICE static auto& made_pairs() { return shared_storage<ScanStorage<kConfig>>().pairs; }

  /// Takes the second tile of keys early. The next tile's barrier hands A over.
  WARPVET_DEVICE void make_pairs(const Factors& factors) {
    const Swizzled first = keys_;
    keys_ = ring_.take(Scan::kLastKeys);
    const int band = warp_index() - kBlocks;
    if (!has_results_ || band < 0) return;
    const PairStrips sums = Scan::kIsForward ? pairs_by_warp(first, keys_, band) : pairs_by_warp(keys_, first, band);
    store_pairs(made_pairs().bytes, factors, band, sums.lower(band).reading, job_.problem.scale);
  }

  WARPVET_DEVICE Blocked take_pairs() {
    return kScansPair ? view(made_pairs()) : Blocked{ring_.take(Scan::kPairs).address};
  }

  /// Takes a tile of keys, and gives `use` each slab of it.
  template <class Use>
  WARPVET_DEVICE void for_keys(int first_load, Use use) {
    WARPVET_UNROLLED (int load = 0; load < kKeyLoads; ++load) {
      if (!kScansPair || first_load != Scan::kLastKeys) keys_ = ring_.take(first_load + load);
      if (!works_) continue;
      WARPVET_UNROLLED (int slab = 0; slab < kSlabsALoad; ++slab) use(load * kSlabsALoad + slab, keys_.slab(slab));
    }
  }

  template <Terms kTerms, Reach kReach>
  WARPVET_DEVICE static Strip<Fragment> solve(const Strip<Fragment>& values, Blocked inverse) {
    Strip<Fragment> solved{};
    if constexpr (kSolvesInTwoParts) add_product<kTerms, kReach>(solved, rounded_off(values), inverse);
    add_product<kTerms, kReach>(solved, pack(values), inverse);
    return solved;
  }

  const Job& job_;
  const WorkItem<kDirection>& item_;
  bool has_results_;
  bool works_;  ///< A block with one slab of V has as many warps, and half of them only load.
  Ring<kDirection> ring_;
  Swizzled keys_{};  ///< The last that was taken.
  ValueBand<kDirection> band_;
  Strip<Fragment> state_[kKeySlabs];
};

template <Direction kDirection>
WARPVET_DEVICE void scan(const Job& job) {
  const WorkItem<kDirection> item(job, job.has_results ? Pass::results : Pass::states);
  if (item.exists()) Scan<kDirection>(job, item, job.has_results).run();
}

}  // namespace warpvet::recurrence::sm80
