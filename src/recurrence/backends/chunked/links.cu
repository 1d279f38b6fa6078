// forward_link and reverse_link: the state at each cut of a sequence, from the summaries of its segments, in fp32.
//
//   S_cut = P_cut S_(the cut before) + Z_cut, in the place of Z. The first cut that a scan meets has its state already.
//
// A block has kLinkedValues columns of one head, and goes on only if its cut is such a first. A thread has a key.
// Shared memory holds those columns of the last state.
#include "recurrence/backends/chunked/job.hpp"
#include "recurrence/device/warps.cuh"

namespace warpvet::recurrence::chunked {
namespace {

using Columns = float[kLinkedValues];

/// A warp's square of 32 numbers a lane. Read across in the first place, each load would touch 32 lines.
WARPVET_DEVICE void transpose(float* numbers) {
  __shared__ float squares[kMostKeys][33];
  __syncwarp();
  WARPVET_UNROLLED (int at = 0; at < 32; ++at) squares[threadIdx.x - lane() + at][lane()] = numbers[at];
  __syncwarp();
  WARPVET_UNROLLED (int at = 0; at < 32; ++at) numbers[at] = squares[threadIdx.x][at];
}

/// It takes the rows of P^T a piece at a time.
template <int kKeys, int kPiece>
WARPVET_DEVICE void add_transition(const float* transition, bool is_transposed, const Columns& own, Columns& sums) {
  __shared__ __align__(16) Columns state[kKeys];
  const int warps_keys = threadIdx.x - lane();
#pragma unroll 1
  for (int first = 0; first < kKeys; first += kPiece) {
    // The barriers keep the compiler from putting these loads off, so all are in flight at once.
    float row[kPiece];
    const float* corner =
        transition + lane() + (is_transposed ? warps_keys * kKeys + first : first * kKeys + warps_keys);
    WARPVET_UNROLLED (int square = 0; square < kPiece; square += 32, corner += is_transposed ? 32 : 32 * kKeys) {
      WARPVET_UNROLLED (int key = 0; key < 32; ++key) row[square + key] = corner[key * kKeys];
    }
    if (is_transposed) {
      WARPVET_UNROLLED (int square = 0; square < kPiece; square += 32) transpose(row + square);
    }
    __syncthreads();
    WARPVET_UNROLLED (int value = 0; value < kLinkedValues; ++value) state[threadIdx.x][value] = own[value];
    __syncthreads();
    WARPVET_UNROLLED (int key = 0; key < kPiece; ++key) {
      WARPVET_UNROLLED (int value = 0; value < kLinkedValues; ++value)
        sums[value] = fmaf(row[key], state[first + key][value], sums[value]);
    }
  }
}

WARPVET_DEVICE void link(const Job& job, Direction direction) {
  if (job.is_idle()) return;
  const Problem& problem = job.problem;
  const int parts = job.value_slabs * kSlab / kLinkedValues;
  const int head = blockIdx.x / parts % problem.heads;
  int cut = blockIdx.x / parts / problem.heads;
  const Segment after = job.segment_after(cut);
  const bool is_forward = direction == Direction::forward;
  if (after.chunks < 0 || (is_forward ? after.first != job.cuts.span : after.closing != kNoCut)) return;
  if (!job.takes(after.sequence, head)) return;
  const auto place = [&](int value) -> float& {
    return job.state_at(cut, head)[(blockIdx.x % parts * kLinkedValues + value) * job.keys() + threadIdx.x];
  };
  Columns state;
  WARPVET_UNROLLED (int value = 0; value < kLinkedValues; ++value) state[value] = place(value);
  for (int left = (job.chunks_of(after.sequence) - 1) / job.cuts.span - 1; left > 0; --left) {
    cut += is_forward ? 1 : -1;
    const bool is_forwards = !is_forward && job.has_forward_transitions(after.sequence);
    const float* transition =
        is_forwards ? job.cuts.forward_transitions + (job.transition_to(cut + 1, head) - job.cuts.transitions)
                    : job.transition_to(cut, head);
    Columns sums;
    WARPVET_UNROLLED (int value = 0; value < kLinkedValues; ++value) {
      sums[value] = place(value);
      if (problem.erase == Erase::none) sums[value] = fmaf(transition[threadIdx.x], state[value], sums[value]);
    }
    if (problem.erase != Erase::none) {
      if (job.keys() == 64) add_transition<64, 64>(transition, is_forwards, state, sums);
      if (job.keys() == 128) add_transition<128, 128>(transition, is_forwards, state, sums);
      if (job.keys() == 256) add_transition<256, 128>(transition, is_forwards, state, sums);
    }
    WARPVET_UNROLLED (int value = 0; value < kLinkedValues; ++value) place(value) = state[value] = sums[value];
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(kMostKeys, 1) void forward_link(const __grid_constant__ Job job) {
  link(job, Direction::forward);
}

extern "C" __global__ __launch_bounds__(kMostKeys, 1) void reverse_link(const __grid_constant__ Job job) {
  link(job, Direction::reverse);
}

}  // namespace warpvet::recurrence::chunked
