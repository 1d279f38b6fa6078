// backward, for a gate on each channel: the reverse scan and every gradient, so that dS' and dY never leave the
// multiprocessor. A block for each segment and head.
//
//   dY and dS as in scan.cuh      dv = w * dY      dw = v * dY      the rest as in math/channel_gradients.cuh
//
// Warps:  a warpgroup for each slab. It scans that slab of V, with values as rows; makes M or N; and then finishes that
//         slab of K, with keys as rows. Then one that helps, as in channel_backward_tiles.cuh.
//
//           workers   dY, dS, dv, dw       | M, N, S dO^T, S dY^T, dS' U^T | dq, dk, dg, db            | done
//           helpers   the last dq, dk, dg  | dv, dw out; q, k, g in        | b, and the next dO and    |
//                     out; v, w, U, S in   |                               | decayed tiles in          |
//
// The key gradients need the state's registers, so meanwhile dS waits in the places of S and dS'.
#pragma once

#include "recurrence/backends/fused/channel_backward_tiles.cuh"
#include "recurrence/backends/fused/scan.cuh"

namespace warpvet::recurrence::fused {

/// dv and dw take the places of v and w.
WARPVET_DEVICE void take_d_y(const ChannelBackwardTiles& tiles, int band, const Strip<Fragment>& d_y, Writer& writer) {
  if constexpr (!ChannelBackwardTiles::kHasGates) tiles.wait(tiles.all().values_filled);
  const auto replace = [&](Swizzled tile, const Strip<Packed>& gradient) {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_transposed(tile, block, band, writer.checked(gradient[block]));
  };
  // Every load comes before the first store, or the blocks would wait on one another.
  const Strip<Packed> rounded = pack(d_y);
  if constexpr (kErase == Erase::scalar) {
    const Strip<Packed> v = load_band(view(tiles.v()), band), d_v = scaled(d_y, tiles.factors().beta);
    take_scalar_d_y(view(tiles.d_y()), band, rounded, v, tiles.all().beta_by_value[band]);
    replace(view(tiles.v()), d_v);
  } else if constexpr (kErases) {
    const Strip<Packed> v = load_band(view(tiles.v()), band), w = load_band(view(tiles.w()), band);
    __syncwarp();
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_transposed(view(tiles.d_y()), block, band, rounded[block]);
    replace(view(tiles.v()), strip_of([&](int block) { return rounded[block] * w[block]; }));
    replace(view(tiles.w()), strip_of([&](int block) { return rounded[block] * v[block]; }));
  } else {
    replace(view(tiles.v()), rounded);
  }
}

/// M, or N.
WARPVET_DEVICE void weigh(const Job& job, const ChannelBackwardTiles& tiles, Cores& cores, int band, bool is_erasing) {
  const Swizzled left = view(is_erasing ? tiles.d_y() : tiles.all().d_o);
  Strip<Fragment> pairs[1] = {};
  cores.multiply(job.value_slabs, pairs, [&](int at, auto add) {
    add(0, left.slab(at).columns(), value_terms(view(tiles.update()).slab(at)));
  });
  if constexpr (kErase == Erase::channel) tiles.wait(tiles.all().values_sent);
  store_pair_gradients(job, tiles.key_tiles(), is_erasing, band, pairs[0]);
}

WARPVET_DEVICE KeyGradients multiply_states(const Job& job, const ChannelBackwardTiles& tiles, Cores& cores, int slab) {
  Strip<Fragment> sums[kErases ? 3 : 2] = {};
  cores.multiply(job.value_slabs, sums, [&](int at, auto add) {
    const auto state = view(tiles.all().state[at]).slab(slab).rows();
    add(0, state, view(tiles.all().d_o).slab(at).columns());
    add(1, view(tiles.all().d_state[at]).slab(slab).rows(), value_terms(view(tiles.update()).slab(at)));
    if constexpr (kErases) add(2, state, view(tiles.d_y()).slab(at).columns());
  });
  return {sums[0], kErases ? sums[kErases ? 2 : 0] : Strip<Fragment>{}, sums[1]};
}

WARPVET_DEVICE void differentiate(const Job& job, const WorkItem<Direction::reverse>& item, int warp) {
  auto& all = ChannelBackwardTiles::all();
  const bool has_keys = kKeySlabs == kMostSlabs || warp < kBlocks;
  Cores cores(all.cores, warp, job.slabs);
  ValueBand band(job, item, cores.band);
  const Blocked state = view(all.state[cores.band / kBlocks]), d_state = view(all.d_state[cores.band / kBlocks]);
  cores.read_state(band);
  for (ChannelBackwardTiles tiles{0}; tiles.step < item.chunks(); ++tiles.step) {
    tiles.wait(all.first_filled);
    cores.reverse<Pass::results>(
        band, tiles,
        [&](int slab, const Strip<Packed>& kept) { store(d_state.slab(slab), cores.band % kBlocks, kept); },
        [&](const Strip<Fragment>& d_y) { take_d_y(tiles, cores.band, d_y, band.writer); });
    fence_for_async();
    Mbarrier(all.scanned).arrive_as_warp();
    cores.leave_scan(job.slabs);
    tiles.wait(all.kept_filled);
#pragma unroll 1
    for (int matrix = warp / kBlocks; matrix < (kErases ? 2 : 1); matrix += job.slabs)
      weigh(job, tiles, cores, warp % kBlocks, kErases && matrix == 1);
    Fragment overlap{};
    KeyGradients sums{};
    if (has_keys) {
#pragma unroll 1
      for (int at = 0; at < job.value_slabs; ++at)
        add_state_overlap(overlap, view(all.state[at]), view(all.d_state[at]), warp);
      sums = multiply_states(job, tiles, cores, warp / kBlocks);
    }
    fence_for_async();
    Mbarrier(all.multiplied).arrive_as_warp();
    tiles.wait(all.multiplied);
    if (has_keys) {
      cores.set_aside(state, d_state);
      tiles.wait(all.keys_filled);
      if constexpr (kErase == Erase::channel) tiles.wait(all.erasers_filled);
      find_key_gradients(job, tiles.key_tiles(), nullptr, warp, sums, diagonal_shares(overlap), band.writer);
      cores.take_back(state, d_state);
    }
    fence_for_async();
    Mbarrier(all.done).arrive_as_warp();
    cores.resume_scan(job.slabs);
  }
  const auto again = WorkItem<Direction::reverse>::afresh(job, Pass::results);
  ValueBand leaving(job, again, cores.band);
  leaving.writer = band.writer;
  cores.write_state(leaving);
  leaving.report();
}

WARPVET_DEVICE void scan_and_differentiate(const Job& job) {
  const auto find_item = [&] { return WorkItem<Direction::reverse>(job, Pass::results); };
  if (!find_item().exists()) return;
  const int warps = kBlocks * job.slabs;
  if (threadIdx.x == 0) ChannelBackwardTiles::init(warps, kBlocks);
  Cores::start(ChannelBackwardTiles::all().cores, warps);
  // The workers of that one image would spill with any fewer, and its helpers have the fewest tiles to address.
  constexpr bool kIsTight = kArchitecture == Architecture::sm100 && kErase == Erase::channel && kKeySlabs == 1;
  take_roles<kBlockSlabs, kIsTight ? 24 : 40>(
      warps, [&](int warp) { differentiate(job, find_item(), warp); },
      [&](Team team) { ChannelBackwardHelper(job, find_item(), team).run(); });
}

}  // namespace warpvet::recurrence::fused
