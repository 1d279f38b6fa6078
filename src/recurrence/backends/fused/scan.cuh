// The forward and reverse scans, with results or for their states alone: a block for each work item.
//
//   forward   U = T (w*v - (e*E) S)              O = (q*E) S + A U        S' = E_last*S + (k*R)^T U
//   reverse   dY = T^T (A^T dO + (k*R) dS')      dS = E_last*dS' + (q*E)^T dO - (e*E)^T dY
//
// All of it is transposed, so that each result is the next product's left operand. The products are those of an
// architecture's cores.cuh, which comes before any file of this folder.
//
// Warps:  a warpgroup for each slab of V, which holds its part of the state in fp32; then one that loads. Where the
//         Config's scans prepare, that one also makes the forward's records, which so never pass through global memory:
//
//           TMA        chunk 0 | chunk 1        | chunk 2                         | chunk 3
//           helpers            | k k^T, T: 0    | k k^T, T: 1                     | 2
//           workers                             | A, k S, q S, T Y, A U, k^T U: 0 | 1
//
//         Where nothing is erased there is no T, and the helpers make A. Where the Config sends results, the helpers of
//         the reverse scan also send dY and dS'^T from each stage, before they fill it again.
//
// Global: writes O, and for a backward S^T and U^T of each chunk; in reverse, dY and dS'^T. A summary writes Z and P.
#pragma once

#include "recurrence/backends/chunked/record_steps.cuh"
#include "recurrence/backends/chunked/scan_ring.cuh"
#include "recurrence/backends/chunked/scan_steps.cuh"
#include "recurrence/math/carried_beta.cuh"

namespace warpvet::recurrence::fused {

using namespace chunked;

/// Of a forward scan's blocks, one keeps each record that all of them make. Thin ones take turns, a chunk of each
/// helping warpgroup at a time, since the slowest sets the pace.
template <Ring kRing>
WARPVET_DEVICE bool keeps_record(const Job& job, const WorkItem<Direction::forward>& item, int step) {
  return job.records != nullptr && item.first_slab == (kRing == Ring::thin ? step / 2 % job.value_slabs : 0);
}

/// The backward that is one kernel makes A itself, if nothing is erased.
WARPVET_DEVICE bool keeps_pairs(const Job& job) { return kErases || job.value_slabs > kMostSlabs; }

/// Loads the stages and makes their records. While the scan works on one, this prepares the next, and the rest load.
/// Where several warpgroups help, each has every chunk of its `turn`.
template <Pass kPass, bool kMayRead = true, Ring kRing = Ring::plain>
WARPVET_DEVICE void prepare_stages(const Job& job, const WorkItem<Direction::forward>& item, Team team, int turn = 0) {
  using Place = Stage<Direction::forward, kRing>;
  constexpr int kGroups = Place::Storage::kHelpingGroups;
  constexpr bool kMakesPairs = kMayRead && !Place::Storage::kScanMakesPairs;
  constexpr int kLoading = kGroups == 1 ? Place::Storage::kStages - 2 : 0;
  const Barrier barrier = turn == 0 ? Barrier::helpers : Barrier::other_helpers;
  const int band = warp_index() % kBlocks;
  const auto keeps = [&](int step) { return kMayRead && keeps_record<kRing>(job, item, step); };
  const auto needs_pairs = [&](int step) { return kPass == Pass::results || (keeps(step) && keeps_pairs(job)); };
  const auto reads = [&](int step) { return needs_pairs(step) || (keeps(step) && job.problem.normalises); };
  // Those with time to spare load and read the scalars: the last have the least of an inverse, and the first of A.
  constexpr int kScalarsBand = kErases ? kBlocks - 2 : 1;
  const Team loaders = kErases ? team.reversed() : team;
  Place loading, stage;
  loading.advance(turn), stage.advance(turn);
  TokenScalars scalars = read_scalars(job, item.chunk(turn));
#pragma unroll 1
  for (int step = turn - kLoading; step < item.chunks(); step += kGroups) {
    if (step + kLoading < item.chunks()) loading.fill(job, item, step + kLoading, reads(step + kLoading), loaders);
    loading.advance(kGroups);
    if (step < 0) continue;

    Record& record = stage.tiles().record;
    if (band == kScalarsBand) {
      publish_scalars(record.factors, scrubbed(job, scalars));
      if (step + kGroups < item.chunks()) scalars = read_scalars(job, item.chunk(step + kGroups));
    }
    const Swizzled k = view(stage.tiles().k);
    const Swizzled q = reads(step) ? view(stage.tiles().q) : k;
    UndecayedPairs<kMakesPairs, kErases> pairs;
    stage.wait_until_filled();
    pairs.start(q, k, band);
    measure_norms(record.factors, q, k, job.problem.normalises);
    sync(barrier, kWarpgroup);
    if (const int token = team.thread - kChunk; token >= 0)
      derive_factors(record.factors, record.factors, token, item.chunk(step).rows, job.problem.scale);
    pairs.await();
    if (kMakesPairs && needs_pairs(step))
      store_pairs(record.pairs.bytes, record.factors, band, pairs.sums.lower(band).reading, job.problem.scale);
    // Those that never read serve `forward_summaries`, and have too few registers to hold the band's addresses.
    const int own = kMayRead ? band : static_cast<int>(afresh(threadIdx.x) / 32 % kBlocks);
    if constexpr (kErases)
      record_inverse(record, record.factors, own, pairs.sums.lower(own).erasing, Place::storage().erasures[turn],
                     barrier);
    stage.signal_prepared();
    stage.advance(kGroups);
  }
}

/// A, by a warpgroup of the scan. They take the chunks in turn.
template <Ring kRing>
WARPVET_DEVICE void make_pairs(const Job& job, const Stage<Direction::forward, kRing>& stage, int band) {
  UndecayedPairs<true, false> pairs;
  pairs.start(view(stage.tiles().q), view(stage.tiles().k), band);
  pairs.await();
  store_pairs(stage.tiles().record.pairs.bytes, stage.factors(), band, pairs.sums.lower(band).reading,
              job.problem.scale);
  stage.signal_paired();
}

template <Pass kPass, Ring kRing, Direction kDirection>
WARPVET_DEVICE void scan_band(const Job& job, const WorkItem<kDirection>& item, int warp) {
  using Place = Stage<kDirection, kRing>;
  using Storage = typename Place::Storage;
  constexpr bool kPrepares = Storage::kPrepares;
  constexpr bool kMultipliesDecays = kPass == Pass::states && !kErases;
  Cores cores(Place::storage().cores, warp, job.slabs);
  ValueBand band(job, item, cores.band);
  cores.read_state(band);
  Place stage;
  for (int step = 0; step < item.chunks(); ++step, stage.advance()) {
    const Chunk chunk = item.chunk(step);
    Strip<Packed> pieces;
    const auto give = [&](const Strip<Fragment>& result) { pieces = band.turn(result, stage); };
    bool stores_record = false;
    stage.wait_until_filled();
    if constexpr (kPrepares) stage.wait_until_prepared();
    if constexpr (kMultipliesDecays) band.add_decay(stage.factors());
    if constexpr (kDirection == Direction::forward) {
      const bool makes_pairs =
          Storage::kScanMakesPairs && (kPass == Pass::results || keeps_record<kRing>(job, item, step));
      if (makes_pairs && warp / kBlocks == (step & (job.slabs - 1))) make_pairs(job, stage, warp % kBlocks);
      stores_record = kPrepares && threadIdx.x == 0 && keeps_record<kRing>(job, item, step);
      const auto keep_record = [&] {
        if (stores_record) store_record(record_of(job, chunk), stage.tiles().record, keeps_pairs(job));
        __syncwarp();
      };
      if constexpr (kPrepares && !Storage::kScanMakesPairs) keep_record();
      const auto before_pairs = [&] {
        if (!makes_pairs) return;
        stage.wait_until_paired();
        keep_record();
      };
      cores.forward<kPass>(job, band, chunk, stage, before_pairs, give);
    } else if constexpr (kRing == Ring::sending) {
      const Blocked d_state = stage.d_state(cores.band / kBlocks);
      cores.reverse<kPass>(
          band, stage,
          [&](int slab, const Strip<Packed>& kept) { store(d_state.slab(slab), cores.band % kBlocks, kept); },
          [&](const Strip<Fragment>& d_y) {
            const auto sent = [&](int block) { return with_carried(d_y[block], columns(stage.factors().beta, block)); };
            band.writer.leave_band(strip_of(sent), stage.values(), cores.band);
          });
    } else {
      const auto keep = [&](int slab, const Strip<Packed>& kept) {
        if constexpr (kPass == Pass::results) band.keep_state(job.d_states, chunk, slab, kept);
      };
      cores.reverse<kPass>(band, stage, keep, give);
    }
    if (stores_record) wait_for_bulk_stores();
    stage.release();
    // Only now, since the release's fence would wait for these stores.
    if constexpr (kPass == Pass::results && kRing != Ring::sending) band.write(pieces, chunk);
  }
  cores.write_state(band);
  if constexpr (kMultipliesDecays) band.write_decay();
  band.report();
}

/// The workers have the rest. These are shares at which neither role spills.
WARPVET_DEVICE constexpr int helpers_registers(bool prepares) {
  constexpr bool kIsHopper = kArchitecture == Architecture::sm90;
  if (prepares && kBlockSlabs == 1) return 96;
  if (prepares) return kIsHopper ? 104 : 120;
  if (kIsWide) return kIsHopper ? 40 : 88;
  return 56;
}

template <Direction kDirection, Pass kPass>
WARPVET_DEVICE void scan(const Job& job) {
  constexpr bool kPrepares = ScanStorage<kConfig, kDirection>::kPrepares;
  // A warp that stored to global memory would stall there, with the whole chain of its products behind it.
  constexpr bool kSends = kSendsResults && kDirection == Direction::reverse && kPass == Pass::results;
  constexpr Ring kRing = kSends ? Ring::sending : Ring::plain;
  // Each role finds it afresh. Held across the exchange of registers, some of it would be spilled.
  const auto find_item = [&] { return WorkItem<kDirection>(job, kPass); };
  if (!find_item().exists()) return;
  const int bands = kBlocks * job.slabs;
  if (threadIdx.x == 0) Stage<kDirection, kRing>::init_ring(kBlocks, bands);
  Cores::start(Stage<kDirection, kRing>::storage().cores, bands);
  const auto help = [&](Team team) {
    if constexpr (kPrepares) {
      prepare_stages<kPass>(job, find_item(), team);
    } else if constexpr (kRing == Ring::sending) {
      exchange_stages(job, find_item(), team);
    } else {
      fill_stages<kPass>(job, find_item(), team);
    }
  };
  constexpr int kHelpersRegisters = helpers_registers(kPrepares);
  take_roles<kBlockSlabs, kHelpersRegisters>(
      bands, [&](int warp) { scan_band<kPass, kRing>(job, find_item(), warp); }, help);
}

}  // namespace warpvet::recurrence::fused
