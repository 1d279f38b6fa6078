// With P, u and S' as in forward.cu, e = b*k or k, and r = du or beta du, each token from the last to the first does
//   dq = scale S' do      dS' += scale q do^T      dk = dS' u      du = dS'^T k
//   de = -P r             dP = dS' - e r^T         dg = rowsum(dP * P)      dS = Diag(exp g) dP
//
// A block takes whole states, one after another, and a state's tiles in turn for each segment. Every warp takes its own
// columns through the segment; after each token, the warp that read that token adds up all the warps' row sums.
//
// The states are made again from checkpoints at two levels, so memory grows with the root of the length.
//   shared memory    Keys | RowSums
//   a block's scratch   P for each token of one segment and tile | dS | S at each stretch | S at each later segment of
//   one
#include "recurrence/backends/portable/slice.cuh"

namespace warpvet::recurrence::portable {
namespace {

enum Sum { kQ, kK, kEraser, kG };

template <int kRows>
class Reversal {
 public:
  using State = Slice<kRows>;
  using RowSums = float[kWarps][kKeyVectors][32 * kRows];

  __device__ Reversal(const BackwardJob& job, const Head& head, float* shared)
      : job_(job),
        problem_(job.problem),
        head_(head),
        keys_(*reinterpret_cast<Keys<kRows>*>(shared)),
        row_sums_(*reinterpret_cast<RowSums*>(&keys_ + 1)),
        scratch_(reinterpret_cast<float4*>(job.scratch + blockIdx.x * job.block_floats)) {}

  __device__ __forceinline__ void run() {
    for (int tile = 0; tile < tiles(problem_); ++tile) {
      State state(head_, tile);
      state.read_state(problem_.in.initial_state);
      state.park(parked(checkpoint(0, 0), tile));
      state.read_state(job_.d_out.final_state);
      state.park(parked(kGradient, tile));
    }
    const int stretches = (head_.segments() + job_.stretch - 1) / job_.stretch;
    for (int segment = 0; segment < (stretches - 1) * job_.stretch; ++segment) {
      const int stretch = segment / job_.stretch;
      const int next = checkpoint(stretch + 1, 0);
      advance(segment, segment % job_.stretch == 0 ? checkpoint(stretch, 0) : next, next);
    }
    for (int stretch = stretches - 1; stretch >= 0; --stretch) {
      const int first = stretch * job_.stretch;
      const int count = min(job_.stretch, head_.segments() - first);
      for (int at = 0; at + 1 < count; ++at) advance(first + at, checkpoint(stretch, at), checkpoint(stretch, at + 1));
      for (int at = count - 1; at >= 0; --at) reverse(first + at, checkpoint(stretch, at));
    }
    for (int tile = 0; tile < tiles(problem_); ++tile) {
      State d_state(head_, tile);
      d_state.resume(parked(kGradient, tile));
      d_state.write_state(job_.d_in.initial_state);
    }
  }

 private:
  using Totals = float[kKeyVectors][kRows];

  // Whole states in the scratch memory, by number.
  static constexpr int kGradient = 0;
  __device__ int checkpoint(int stretch, int segment) const {
    return segment == 0 ? 1 + stretch : job_.stretch + segment;
  }

  __device__ float4* decayed(int step) const { return scratch_ + step * State::kTileVectors; }
  __device__ float4* parked(int number, int tile) const {
    return scratch_ + (kSegmentTokens + std::int64_t{number} * tiles(problem_) + tile) * State::kTileVectors;
  }

  __device__ __forceinline__ void advance(int segment, int from, int to) {
    keys_.read(head_, segment, false);
    for (int tile = 0; tile < tiles(problem_); ++tile) {
      State state(head_, tile);
      if (!state.exists()) break;
      Cell cell(head_, segment, state.first_column);
      state.resume(parked(from, tile));
#pragma unroll 1
      for (int step = 0; step < kSegmentTokens; ++step) {
        state.decay(keys_, step);
        state.write(keys_, step, cell);
      }
      state.park(parked(to, tile));
    }
  }

  __device__ __forceinline__ void reverse(int segment, int from) {
    keys_.read(head_, segment, true);
    Totals totals = {};
    float d_beta = 0;
    for (int tile = 0; tile < tiles(problem_); ++tile) d_beta += reverse_tile(segment, from, tile, totals);
    if (problem_.erase == Erase::scalar) write_d_beta(segment, d_beta);
    if (warp() < head_.tokens_in(segment)) write_key_gradients(segment, totals);
  }

  /// Returns the cell's share of d beta.
  __device__ __forceinline__ float reverse_tile(int segment, int from, int tile, Totals& totals) {
    const int tokens = head_.tokens_in(segment);
    State state(head_, tile), d_state(head_, tile);
    Cell cell(head_, segment, state.first_column);
    const float d_o = cell.exists ? head_.row(job_.d_out.o, segment, cell.step)[cell.column] : 0;
    d_state.resume(parked(kGradient, tile));
    if (state.exists()) {
      state.resume(parked(from, tile));
#pragma unroll 1
      for (int step = 0; step < tokens; ++step) {
        state.decay(keys_, step);
        state.park(decayed(step));
        state.write(keys_, step, cell);
      }
    }
    float d_update = 0;
#pragma unroll 1
    for (int step = tokens - 1; step >= 0; --step) {
      if (state.exists()) reverse_token(step, cell, d_o, d_state, d_update);
      __syncthreads();
      if (warp() == step) add_row_sums(tile, totals);
      __syncthreads();
    }
    d_state.park(parked(kGradient, tile));
    if (!cell.exists) return 0;
    const bool has_w = problem_.erase != Erase::none;
    head_.row(job_.d_in.v, segment, cell.step).set(cell.column, has_w ? d_update * cell.w : d_update);
    if (problem_.erase == Erase::channel)
      head_.row(job_.d_in.w, segment, cell.step).set(cell.column, d_update * cell.v);
    return d_update * (cell.v - cell.recalled);
  }

  __device__ __forceinline__ void reverse_token(int step, const Cell& cell, float cell_d_o, State& d_state,
                                                float& cell_d_update) {
    const auto share = [&](Sum sum, auto of_slot) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) row_sums_[warp()][sum][slot * 32 + lane()] = of_slot(slot);
    };
    const Columns update(cell.update, step), d_o(cell_d_o, step);
    State before = d_state;
    before.resume(decayed(step));
    State after = before;
    after.add_outer(keys_.k[step], update);
    share(kQ, [&](int slot) { return after.row_sum(slot, d_o.values); });
    d_state.add_outer(keys_.q[step], d_o);
    share(kK, [&](int slot) { return d_state.row_sum(slot, update.values); });
    const float d_update = d_state.column_sum(keys_.k[step]);
    if (cell.step == step) cell_d_update = d_update;
    if (problem_.erase != Erase::none) {
      const Columns d_recalled(problem_.erase == Erase::scalar ? -d_update * cell.w : -d_update, step);
      share(kEraser, [&](int slot) { return before.row_sum(slot, d_recalled.values); });
      d_state.add_outer(keys_.eraser[step], d_recalled);
    }
    if (problem_.gate != Gate::none) share(kG, [&](int slot) { return d_state.row_sum(slot, before.at[slot]); });
    d_state.decay(keys_, step);
  }

  __device__ __forceinline__ void add_row_sums(int tile, Totals& totals) const {
    const int warps = min((problem_.value_size - tile * kTileColumns + kColumns - 1) / kColumns, kWarps);
#pragma unroll
    for (int sum = 0; sum < kKeyVectors; ++sum) {
      if ((sum == kEraser && problem_.erase == Erase::none) || (sum == kG && problem_.gate == Gate::none)) continue;
      for (int other = 0; other < warps; ++other) {
#pragma unroll
        for (int slot = 0; slot < kRows; ++slot) totals[sum][slot] += row_sums_[other][sum][slot * 32 + lane()];
      }
    }
  }

  /// The whole block calls it. The row sums' memory is free between segments.
  __device__ __forceinline__ void write_d_beta(int segment, float cell_share) {
    row_sums_[warp()][0][lane()] = cell_share;
    __syncthreads();
    const float sum = warp_sum(row_sums_[lane() / kColumns][0][warp() * kColumns + lane() % kColumns]);
    if (lane() == 0 && warp() < head_.tokens_in(segment)) head_.fp32_row(job_.d_in.b, segment, warp()).set(0, sum);
  }

  __device__ __forceinline__ void write_key_gradients(int segment, Totals& totals) const {
    const Operands& d_in = job_.d_in;
    const KeyRow<kRows> query(head_, problem_.in.q, segment), key(head_, problem_.in.k, segment);
    const Row d_g = head_.fp32_row(d_in.g, segment, warp());
    float d_scalar_g = 0;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      if (!head_.has_key(slot)) continue;
      const int channel = slot * 32 + lane();
      totals[kQ][slot] *= problem_.scale;
      if (problem_.erase == Erase::scalar) totals[kK][slot] += totals[kEraser][slot];
      if (problem_.erase == Erase::channel) {
        totals[kK][slot] += totals[kEraser][slot] * head_.row(problem_.in.b, segment, warp())[channel];
        head_.row(d_in.b, problem_.d_b_dtype, segment, warp(), head_.index)
            .set(channel, totals[kEraser][slot] * key.values[slot]);
      }
      if (problem_.gate == Gate::channel) d_g.set(channel, totals[kG][slot]);
      d_scalar_g += totals[kG][slot];
    }
    if (problem_.gate == Gate::scalar) {
      d_scalar_g = warp_sum(d_scalar_g);
      if (lane() == 0) d_g.set(0, d_scalar_g);
    }
    query.write_gradient(head_, head_.row(d_in.q, segment, warp()), totals[kQ]);
    key.write_gradient(head_, head_.row(d_in.k, segment, warp()), totals[kK]);
  }

  const BackwardJob& job_;
  const Problem& problem_;
  const Head& head_;
  Keys<kRows>& keys_;
  RowSums& row_sums_;
  float4* scratch_;

  static_assert(sizeof(RowSums) == sizeof(Keys<kRows>));
};

template <int kRows>
__device__ __forceinline__ void token_backward(const BackwardJob& job) {
  extern __shared__ float shared[];
  const int states = job.problem.sequences * job.problem.heads;
  // Most often no flag is set, so they are read 32 at a time.
  for (int first = blockIdx.x; first < states; first += 32 * gridDim.x) {
    const int own = first + lane() * gridDim.x;
    unsigned wanted = __ballot_sync(kWholeWarp, own < states && (job.only == nullptr || job.only[own] != 0));
    for (; wanted != 0; wanted &= wanted - 1) {
      const Head head(job.problem, first + (__ffs(wanted) - 1) * gridDim.x);
      Reversal<kRows>(job, head, shared).run();
    }
  }
}

}  // namespace

extern "C" {
__global__ void __launch_bounds__(kThreads) token_backward_64(const __grid_constant__ BackwardJob job) {
  token_backward<2>(job);
}
__global__ void __launch_bounds__(kThreads) token_backward_128(const __grid_constant__ BackwardJob job) {
  token_backward<4>(job);
}
__global__ void __launch_bounds__(kThreads) token_backward_256(const __grid_constant__ BackwardJob job) {
  token_backward<8>(job);
}
}

}  // namespace warpvet::recurrence::portable
