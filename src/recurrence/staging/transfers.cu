// transfer:          to = change(the sum of a group of heads of `from`), for several tensors in one launch
// sum_gate_shares:   dA_log and d dt_bias = the sums of the shares that `transfer` left, in a fixed order
//
// In `transfer` a thread has one channel of one head for a slab of tokens, and neighbours have neighbouring channels.
// The last block does the chores. Shared memory holds one number a thread, for a scan or a sum.
#include "recurrence/backends/portable/elements.cuh"
#include "recurrence/staging/jobs.hpp"

namespace warpvet::recurrence::staging {
namespace {

using portable::load;
using portable::store;

/// Tokens that a thread reads before it writes any, so that the reads overlap.
constexpr int kRun = 8;

/// Those of the tokens from `first` that lie in [begin, end).
struct Run {
  int first, begin, end;

  __device__ bool has(int step) const { return first + step >= begin && first + step < end; }
};

template <class T>
__device__ __forceinline__ void read_as(const View& view, std::int64_t start, Run run, float (&values)[kRun]) {
  const T* data = static_cast<const T*>(view.data) + start;
  T raw[kRun];
#pragma unroll
  for (int step = 0; step < kRun; ++step) raw[step] = run.has(step) ? data[step * view.strides[1]] : T{};
#pragma unroll
  for (int step = 0; step < kRun; ++step) values[step] = static_cast<float>(raw[step]);
}

__device__ __forceinline__ void read(const View& view, std::int64_t start, Run run, float (&values)[kRun]) {
  if (view.dtype == core::DType::f32) return read_as<float>(view, start, run, values);
  if (view.dtype == core::DType::f16) return read_as<__half>(view, start, run, values);
  read_as<__nv_bfloat16>(view, start, run, values);
}

/// One channel of one head.
struct Column {
  const TransferJob& job;
  const Transfer& transfer;
  int batch, head, channel;

  __device__ Activation<float> activation() const {
    Activation<float> own = transfer.change.activation;
    if (transfer.change.is_gate) {
      own.rate = expf(load(job.a_log, job.a_log.index(head)));
      own.bias = load(job.dt_bias, job.dt_bias.index(head * transfer.channels + channel));
    }
    return own;
  }

  __device__ void gather(Run run, float (&values)[kRun]) const {
    for (int member = 0; member < transfer.group; ++member) {
      float more[kRun];
      read(transfer.from, transfer.from.index(batch, run.first, head * transfer.group + member, channel), run, more);
#pragma unroll
      for (int step = 0; step < kRun; ++step) values[step] = member == 0 ? more[step] : values[step] + more[step];
    }
  }

  __device__ void change(Run run, const Activation<float>& own, float (&values)[kRun], GateShare& share) const {
    const View& raw = transfer.change.raw;
    if (transfer.change.divides) {
      const float* divisors = job.denominators + (std::int64_t{batch} * transfer.tokens + run.first) * transfer.heads;
#pragma unroll
      for (int step = 0; step < kRun; ++step) {
        if (run.has(step)) values[step] /= divisors[step * transfer.heads + head];
      }
    } else if (raw.data == nullptr) {
#pragma unroll
      for (int step = 0; step < kRun; ++step) {
        if (run.has(step)) values[step] = own(values[step]);
      }
    } else {
      float inputs[kRun];
      read(raw, raw.index(batch, run.first, head, channel), run, inputs);
#pragma unroll
      for (int step = 0; step < kRun; ++step) {
        if (!run.has(step)) continue;
        const auto gradients = own.backward(inputs[step], values[step]);
        values[step] = gradients.x;
        share.a_log += gradients.log_rate;
        share.dt_bias += gradients.x;
      }
    }
  }
};

__device__ void move_slab(const TransferJob& job, const Transfer& transfer, std::int64_t thread) {
  const int width = transfer.heads * transfer.channels;
  const std::int64_t slab = thread / width;
  const int within = static_cast<int>(thread - slab * width);
  const int batch = static_cast<int>(slab / transfer.batch_slabs());
  const Column column{job, transfer, batch, within / transfer.channels, within % transfer.channels};
  const int first = static_cast<int>(slab - std::int64_t{batch} * transfer.batch_slabs()) * kSlabTokens;
  const int last = min(first + kSlabTokens, transfer.tokens);
  const bool has_gaps = job.offsets != nullptr && !transfer.is_state;
  const int begin = has_gaps ? job.offsets[0] : 0;
  const int end = has_gaps ? job.offsets[job.sequences] : transfer.tokens;
  const bool only_clears = transfer.from.data == nullptr;
  if (only_clears && first >= begin && last <= end) return;

  const Activation<float> activation = column.activation();
  const View to = transfer.to;
  GateShare share{};
  for (Run run{first, begin, end}; run.first < last; run.first += kRun) {
    float values[kRun] = {};
    if (!only_clears) column.gather(run, values);
    if (!transfer.change.is_none()) column.change(run, activation, values, share);
    const std::int64_t start = to.index(batch, run.first, column.head, column.channel);
#pragma unroll
    for (int step = 0; step < kRun; ++step) {
      if (run.first + step < last && !(only_clears && run.has(step)))
        store(to.data, to.dtype, start + step * to.strides[1], values[step]);
    }
  }
  if (transfer.change.is_gate && job.gate_shares != nullptr) job.gate_shares[thread] = share;
}

/// Each offset becomes the largest so far, held to [0, tokens]. A right table is unchanged.
__device__ void make_offsets_safe(const Chores& chores, int count) {
  __shared__ int largest[kThreads];
  const auto clamped = [&](int at) {
    const core::Elements table{chores.table.data, chores.table.dtype};
    const std::int64_t index = chores.table.index(at);
    const std::int64_t offset = table.type == core::DType::i64 ? table.as<std::int64_t>(index) : table.as<int>(index);
    return static_cast<int>(offset < 0 ? 0 : offset > chores.tokens ? chores.tokens : offset);
  };
  const int each = (count + kThreads - 1) / kThreads;
  const int first = threadIdx.x * each;
  const int last = min(first + each, count);
  int running = 0;
  for (int at = first; at < last; ++at) running = max(running, clamped(at));
  largest[threadIdx.x] = running;
  __syncthreads();
  if (first >= last) return;
  running = 0;
  for (unsigned earlier = 0; earlier < threadIdx.x; ++earlier) running = max(running, largest[earlier]);
  for (int at = first; at < last; ++at) chores.offsets[at] = running = max(running, clamped(at));
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads) transfer(const __grid_constant__ TransferJob job) {
  int index = 0;
  unsigned first_block = 0;
  while (index < job.count && blockIdx.x >= job.transfers[index].end_block)
    first_block = job.transfers[index++].end_block;
  if (index < job.count) {
    const std::int64_t thread = std::int64_t{blockIdx.x - first_block} * kThreads + threadIdx.x;
    if (thread < job.transfers[index].threads()) move_slab(job, job.transfers[index], thread);
    return;
  }
  const Chores& chores = job.chores;
  if (chores.flags != nullptr) {
    for (int at = threadIdx.x; at < chores.flag_count; at += kThreads)
      chores.flags[at] = chores.earlier_flags == nullptr ? 0 : chores.earlier_flags[at];
  }
  if (chores.offsets != nullptr) make_offsets_safe(chores, job.sequences + 1);
}

/// A block has a head. Its threads form teams of one thread a channel, and the teams take the slabs in turn.
extern "C" __global__ void __launch_bounds__(kThreads) sum_gate_shares(const __grid_constant__ GateSumJob job) {
  __shared__ GateShare sums[kThreads];
  const int head = blockIdx.x;
  const int teams = kThreads / job.channels;
  const int team = threadIdx.x / job.channels;
  const int channel = threadIdx.x % job.channels;
  GateShare sum{};
  if (team < teams) {
#pragma unroll 8
    for (std::int64_t slab = team; slab < job.slabs; slab += teams) {
      const GateShare share = job.shares[(slab * job.heads + head) * job.channels + channel];
      sum.a_log += share.a_log;
      sum.dt_bias += share.dt_bias;
    }
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (team == 0) {
    for (int other = 1; other < teams; ++other) sum.dt_bias += sums[other * job.channels + channel].dt_bias;
    store(job.d_dt_bias, job.d_dt_bias.index(head * job.channels + channel), sum.dt_bias);
  }
  if (threadIdx.x == 0) {
    for (int other = 1; other < teams * job.channels; ++other) sum.a_log += sums[other].a_log;
    store(job.d_a_log, job.d_a_log.index(head), sum.a_log);
  }
}

}  // namespace warpvet::recurrence::staging
