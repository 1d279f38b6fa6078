// Records with wgmma for q k^T and k k^T: in `prepare`, or by a warpgroup that runs ahead of the forward scan.
#pragma once

#include "recurrence/backends/chunked/prepare.cuh"
#include "recurrence/backends/chunked/scan_ring.cuh"
#include "recurrence/device/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

WARPVET_DEVICE void start_pairs(PairSums& sums, Swizzled q, Swizzled k) {
  if constexpr (kErases) pin(sums.erasing);
  begin(sums.reading);
  WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
    product(sums.reading, slab > 0, q.slab(slab).columns(), k.slab(slab).columns());
    if constexpr (kErases) product(sums.erasing, slab > 0, k.slab(slab).columns(), k.slab(slab).columns());
  }
  commit();
}

WARPVET_DEVICE void await_pairs(PairSums& sums) {
  await(sums.reading);
  if constexpr (kErases) pin(sums.erasing);
}

WARPVET_DEVICE PairSums undecayed_pairs(const PrepareStorage<kConfig>& storage) {
  PairSums sums{};
  start_pairs(sums, view(storage.inputs.q), view(storage.inputs.k));
  await_pairs(sums);
  return sums;
}

/// Of a forward scan's blocks, one keeps the records that all of them make.
WARPVET_DEVICE bool keeps_records(const Job& job, const WorkItem<Direction::forward>& item) {
  return job.records != nullptr && item.first_slab == 0;
}

/// Loads the stages and makes their records. While the scan works on one, this prepares the next, and the rest load.
template <Pass kPass>
WARPVET_DEVICE void prepare_stages(const Job& job, const WorkItem<Direction::forward>& item, Team team) {
  using Place = Stage<Direction::forward>;
  constexpr int kLoading = Place::Storage::kStages - 2;
  const int band = warp_index() % kBlocks;
  const bool reads = kPass == Pass::results || keeps_records(job, item);
  // The first warps have the most of the inverse to do.
  const Team from_last{team.threads - 1 - team.thread, team.threads};
  Place loading, stage;
  TokenScalars scalars{};
#pragma unroll 1
  for (int step = -kLoading; step < item.chunks(); ++step) {
    if (step + kLoading < item.chunks()) loading.fill(job, item, step + kLoading, reads, from_last);
    loading.advance();
    Record& record = stage.tiles().record;
    if (band == kBlocks - 1) {
      if (step >= 0) publish_scalars(record.factors, scrubbed(job, scalars));
      if (step >= -1 && step + 1 < item.chunks()) scalars = read_scalars(job, item.chunk(step + 1));
    }
    if (step < 0) continue;

    const Swizzled k = view(stage.tiles().k);
    const Swizzled q = reads ? view(stage.tiles().q) : k;
    PairSums sums{};
    stage.wait_until_filled();
    start_pairs(sums, q, k);
    measure_norms(record.factors, q, k, job.problem.normalises);
    sync(Barrier::helpers, kWarpgroup);
    if (const int token = team.thread - kChunk; token >= 0)
      derive_factors(record.factors, record.factors, token, item.chunk(step).rows, job.problem.scale);
    await_pairs(sums);
    if (reads) record_pairs(record, record.factors, band, sums.reading, job.problem.scale);
    if constexpr (kErases) record_inverse(record, record.factors, band, sums.erasing, *Place::storage().erasures);
    stage.signal_prepared();
    stage.advance();
  }
}

}  // namespace warpvet::recurrence::sm90
