// steep_start: the initial state's gradient again, in fp32, for a head whose first token has a steep gate.
//
// All of that gradient has the first token's decay, which float16's chunked kernels hold in their operands and so lose.
//
//   dS' += scale q do^T      dS = Diag(exp g) (dS' - e r^T), with e and r as in backward.cu
//
// A block has a tile of the columns of one state, as in forward.cu. It starts from the last token that can still reach
// the result, which under gates that stay steep is within a few segments.
//
// Shared memory: Keys.
#include "recurrence/backends/portable/slice.cuh"

namespace warpvet::recurrence::portable {
namespace {

/// Down to this gate, an operand of the chunked kernels is within 1e-3.
constexpr float kSteepGate = -8;
/// No number in fp32 survives a decay by such a sum of gates.
constexpr float kForgotten = -200;

/// The most of a token's gates times `sign`, by a whole warp.
__device__ float most_of_gates(const Head& head, int segment, int step, float sign) {
  const Row g = head.fp32_row(head.problem.in.g, segment, step);
  const int channels = head.problem.gate == Gate::channel ? head.problem.key_size : 1;
  float most = -INFINITY;
  for (int channel = lane(); channel < channels; channel += 32) most = fmaxf(most, sign * g[channel]);
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) most = fmaxf(most, __shfl_xor_sync(kWholeWarp, most, distance));
  return most;
}

/// The whole block calls it, and each warp reads one token of a segment.
__device__ int segments_in_reach(const Head& head, float* mildest) {
  int segment = 0;
  for (float sum = 0; segment < head.segments() && sum > kForgotten; ++segment) {
    const float own = warp() < head.tokens_in(segment) ? most_of_gates(head, segment, warp(), 1) : 0;
    if (lane() == 0) mildest[warp()] = own;
    __syncthreads();
    for (int step = 0; step < kSegmentTokens; ++step) sum += mildest[step];
    __syncthreads();
  }
  return segment;
}

template <int kRows>
__device__ __forceinline__ void steep_start(const BackwardJob& job) {
  extern __shared__ float shared[];
  auto& keys = *reinterpret_cast<Keys<kRows>*>(shared);
  const Problem& problem = job.problem;
  const Head head(problem, blockIdx.x / tiles(problem));
  if (head.span.length == 0 || -most_of_gates(head, 0, 0, -1) >= kSteepGate) return;

  const int segments = segments_in_reach(head, shared);
  Slice<kRows> d_state(head, blockIdx.x % tiles(problem));
  d_state.read_state(segments == head.segments() ? job.d_out.final_state : nullptr);
  for (int segment = segments - 1; segment >= 0; --segment) {
    const Cell cell(head, segment, d_state.first_column);
    const float d_o = cell.exists ? head.row(job.d_out.o, segment, cell.step)[cell.column] : 0;
    keys.read(head, segment, true);
    if (!d_state.exists()) continue;
#pragma unroll 1
    for (int step = head.tokens_in(segment) - 1; step >= 0; --step) {
      d_state.add_outer(keys.q[step], Columns(d_o, step));
      if (problem.erase != Erase::none) {
        const float d_update = d_state.column_sum(keys.k[step]);
        const float d_recalled = problem.erase == Erase::scalar ? -d_update * cell.w : -d_update;
        d_state.add_outer(keys.eraser[step], Columns(d_recalled, step));
      }
      d_state.decay(keys, step);
    }
  }
  // A value that is not finite reaches the result from any distance, and the mending has marked where.
  Slice<kRows> marked = d_state;
  marked.read_state(job.d_in.initial_state);
#pragma unroll
  for (int index = 0; index < kRows * kColumns; ++index) {
    const float found = marked.at[index / kColumns][index % kColumns];
    if (!isfinite(found)) d_state.at[index / kColumns][index % kColumns] = found;
  }
  d_state.write_state(job.d_in.initial_state);
}

}  // namespace

extern "C" {
__global__ void __launch_bounds__(kThreads) steep_start_64(const __grid_constant__ BackwardJob job) {
  steep_start<2>(job);
}
__global__ void __launch_bounds__(kThreads) steep_start_128(const __grid_constant__ BackwardJob job) {
  steep_start<4>(job);
}
__global__ void __launch_bounds__(kThreads) steep_start_256(const __grid_constant__ BackwardJob job) {
  steep_start<8>(job);
}
}

}  // namespace warpvet::recurrence::portable
