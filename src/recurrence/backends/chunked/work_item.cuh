// What a block scans: some slabs of one head's values, along one segment of a sequence.
//
// A segment maps the state that enters it to P S + Z. Where sequences are cut, a first pass finds Z by scanning from
// zeros, and P by scanning the identity. The identity's columns stand as slabs past those of V, so their values load as
// zeros. `link` then gives the state at each cut. The segment that a scan enters first starts from the caller's state,
// and so needs no P. A backward takes the forward's P where there is one.
#pragma once

#include "recurrence/backends/chunked/job.hpp"
#include "recurrence/math/state_view.cuh"

namespace warpvet::recurrence::chunked {

/// Whether a scan gives O, or dY, as well as states.
enum class Pass : std::uint8_t { results, states };

template <Direction kDirection>
class WorkItem {
 public:
  static constexpr bool kIsForward = kDirection == Direction::forward;

  WARPVET_DEVICE WorkItem(const Job& job, Pass pass, u32 in_grid = blockIdx.x)
      : summarises(pass == Pass::states && job.summarises), job_(job) {
    const u32 value_blocks = job.blocks_for(job.value_slabs);
    const u32 blocks = value_blocks + (summarises && kErases ? job.transition_blocks : 0);
    const u32 block = in_grid % blocks;
    is_transition = summarises && block >= value_blocks;
    first_slab = block * job.slabs;
    first_column = (is_transition ? block - value_blocks : block) * job.slabs * kSlab;
    head = in_grid / blocks % job.problem.heads;
    const int index = in_grid / blocks / job.problem.heads;
    if (index >= job.cuts.count) {
      segment_ = job.segment(index - job.cuts.count, 0);
    } else {
      segment_ = summarises && kIsForward ? job.segment_before(index) : job.segment_after(index);
    }
    if (is_transition && (entering_cut() == kNoCut || job.has_forward_transitions(sequence()))) segment_ = {};
    if (!job.takes(sequence(), head)) segment_ = {};
  }

  /// The same item, which the shuffle hides from the compiler. Otherwise it would hold parts of an earlier one, and
  /// spill.
  WARPVET_DEVICE static WorkItem afresh(const Job& job, Pass pass) {
    return {job, pass, __shfl_sync(kAllLanes, blockIdx.x, 0)};
  }

  WARPVET_DEVICE bool exists() const { return segment_.chunks >= 0; }
  WARPVET_DEVICE int chunks() const { return segment_.chunks; }
  WARPVET_DEVICE int sequence() const { return segment_.sequence; }

  WARPVET_DEVICE Chunk chunk(int step) const {
    return job_.chunk(sequence(), head, segment_.first + (kIsForward ? step : chunks() - 1 - step));
  }

  WARPVET_DEVICE bool starts_from_callers() const { return entering_cut() == kNoCut; }

  WARPVET_DEVICE StateView entering_state() const {
    if (starts_from_callers() && !is_transition)
      return callers(kIsForward ? job_.problem.in.initial_state : job_.out.final_state);
    return summarises ? StateView{} : at_cut(entering_cut());
  }

  WARPVET_DEVICE StateView leaving_state() const {
    if (leaving_cut() == kNoCut) return callers(kIsForward ? job_.out.final_state : job_.d_in.initial_state);
    if (!summarises) return {};
    return is_transition ? StateView{transition(), kKeys, kKeys} : at_cut(leaving_cut());
  }

  WARPVET_DEVICE float* transition() const { return job_.transition_to(leaving_cut(), head); }

  bool summarises, is_transition;
  int head, first_slab;
  int first_column;  ///< Of the state, or of P.

 private:
  WARPVET_DEVICE int entering_cut() const { return kIsForward ? segment_.opening : segment_.closing; }
  WARPVET_DEVICE int leaving_cut() const { return kIsForward ? segment_.closing : segment_.opening; }
  WARPVET_DEVICE StateView at_cut(int cut) const { return {job_.state_at(cut, head), kKeys, job_.value_slabs * kSlab}; }

  WARPVET_DEVICE StateView callers(float* states) const {
    const Problem& problem = job_.problem;
    if (states == nullptr) return {};
    return {states + problem.state_index(sequence(), head, 0, 0), problem.key_size, problem.value_size,
            problem.state_v_first};
  }

  const Job& job_;
  Segment segment_;
};

}  // namespace warpvet::recurrence::chunked
