// What a block scans: some slabs of one head's values, along one segment of a sequence.
//
// A segment maps the state that enters it to P S + Z. Where sequences are cut, a first pass finds Z by scanning from
// zeros, and P by scanning the identity with no values. `link` then gives the state at each cut. The segment that a
// scan enters first starts from the caller's state, and so needs no P.
#pragma once

#include "recurrence/chunked/member.cuh"

namespace warpvet::recurrence::chunked {

enum class Pass : std::uint8_t {
  results,
  summary,     ///< Z
  transition,  ///< P. The identity's columns stand as slabs past those of V.
};

template <Pass kPass>
struct PassConstant {
  static constexpr Pass kValue = kPass;
};

/// One head's state in fp32, or none.
struct StateView {
  float* data = nullptr;
  int key_stride = 1, value_stride = 0;

  WARPVET_DEVICE float& at(int key, int value) const { return data[key * key_stride + value * value_stride]; }
};

template <Direction kDirection>
class Course {
 public:
  static constexpr bool kIsForward = kDirection == Direction::forward;

  WARPVET_DEVICE Course(const Job& job, bool summarises) : job_(job) {
    const int value_slabs = job.problem.value_size / kSlab;
    const u32 parts =
        (value_slabs + (summarises && kErases ? job.problem.key_size / kSlab : 0) + job.slabs - 1) / job.slabs;
    first_slab = blockIdx.x % parts * job.slabs;
    head = blockIdx.x / parts % job.problem.heads;
    const int index = blockIdx.x / parts / job.problem.heads;
    if (index >= job.cuts.count) {
      segment_ = job.segment(index - job.cuts.count, 0);
    } else {
      segment_ = summarises && kIsForward ? job.segment_before(index) : job.segment_after(index);
    }
    pass = !summarises ? Pass::results : first_slab < value_slabs ? Pass::summary : Pass::transition;
    if (pass != Pass::transition) return;
    first_slab -= value_slabs;
    if (entering_cut() == kNoCut) segment_ = {};
  }

  WARPVET_DEVICE bool exists() const { return segment_.chunks >= 0; }
  WARPVET_DEVICE int chunks() const { return segment_.chunks; }
  WARPVET_DEVICE int sequence() const { return segment_.sequence; }

  WARPVET_DEVICE Chunk chunk(int step) const {
    return job_.chunk(sequence(), head, segment_.first + (kIsForward ? step : chunks() - 1 - step));
  }

  WARPVET_DEVICE StateView entering_state() const {
    if (entering_cut() == kNoCut) return callers(kIsForward ? job_.problem.in.initial_state : job_.out.final_state);
    return pass == Pass::results ? ours(job_.state_at(entering_cut(), head)) : StateView{};
  }

  WARPVET_DEVICE StateView leaving_state() const {
    if (leaving_cut() == kNoCut) return callers(kIsForward ? job_.out.final_state : job_.d_in.initial_state);
    if (pass == Pass::results) return {};
    return ours(pass == Pass::summary ? job_.state_at(leaving_cut(), head) : transition());
  }

  WARPVET_DEVICE float* transition() const { return job_.transition_to(leaving_cut(), head); }

  /// Gives `work` this block's pass as a constant, in a kernel that was launched for `kPass`.
  template <Pass kPass, class Work>
  WARPVET_DEVICE void as_constant(Work work) const {
    if constexpr (kPass == Pass::summary && kErases) {
      if (pass == Pass::transition) return work(PassConstant<Pass::transition>{});
    }
    work(PassConstant<kPass>{});
  }

  int head, first_slab;
  Pass pass;

 private:
  WARPVET_DEVICE int entering_cut() const { return kIsForward ? segment_.opening : segment_.closing; }
  WARPVET_DEVICE int leaving_cut() const { return kIsForward ? segment_.closing : segment_.opening; }
  WARPVET_DEVICE StateView ours(float* state) const { return {state, 1, job_.problem.key_size}; }

  WARPVET_DEVICE StateView callers(float* states) const {
    const Problem& problem = job_.problem;
    if (states == nullptr) return {};
    float* own = states + problem.state_index(sequence(), head, 0, 0);
    return problem.state_v_first ? ours(own) : StateView{own, problem.value_size, 1};
  }

  const Job& job_;
  Segment segment_;
};

}  // namespace warpvet::recurrence::chunked
