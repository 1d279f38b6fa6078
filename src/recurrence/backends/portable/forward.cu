// P = Diag(exp g) S      u = w*v - P^T (b*k), or beta (v - P^T k), or v      S' = P + k u^T      o = S'^T (scale q)
//
// A block has a tile of the columns of one state. All warps are alike: each reads one token of a segment into shared
// memory, and then takes its own four columns, in registers, through all of the segment.
//
// Shared memory: Keys.
#include "recurrence/backends/portable/slice.cuh"

namespace warpvet::recurrence::portable {
namespace {

template <int kRows>
__device__ __forceinline__ void token_forward(const ForwardJob& job) {
  extern __shared__ float shared[];
  static_assert(sizeof(Keys<kRows>) == sizeof(float) * kKeyVectors * kSegmentTokens * 32 * kRows);
  auto& keys = *reinterpret_cast<Keys<kRows>*>(shared);
  const Problem& problem = job.problem;
  const int state_number = blockIdx.x / tiles(problem);
  if (job.only != nullptr && job.only[state_number] == 0) return;

  const Head head(problem, state_number);
  Slice<kRows> state(head, blockIdx.x % tiles(problem));
  state.read_state(problem.in.initial_state);
  for (int segment = 0; segment < head.segments(); ++segment) {
    Cell cell(head, segment, state.first_column);
    keys.read(head, segment, true);
    if (!state.exists()) continue;
    float o = 0;
#pragma unroll 1
    for (int step = 0; step < head.tokens_in(segment); ++step) {
      state.decay(keys, step);
      state.write(keys, step, cell);
      const float sum = state.column_sum(keys.q[step]);
      if (cell.step == step) o = sum;
    }
    if (cell.exists) head.row(job.out.o, segment, cell.step).set(cell.column, o);
  }
  state.write_state(job.out.final_state);
}

}  // namespace

extern "C" {
__global__ void __launch_bounds__(kThreads) token_forward_64(const __grid_constant__ ForwardJob job) {
  token_forward<2>(job);
}
__global__ void __launch_bounds__(kThreads) token_forward_128(const __grid_constant__ ForwardJob job) {
  token_forward<4>(job);
}
__global__ void __launch_bounds__(kThreads) token_forward_256(const __grid_constant__ ForwardJob job) {
  token_forward<8>(job);
}
}

}  // namespace warpvet::recurrence::portable
