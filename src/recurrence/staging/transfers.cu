// transfer:          to = change(the sum of a group of heads of `from`), for several tensors in one launch
// sum_gate_shares:   dA_log and d dt_bias = the sums of the shares that `transfer` left, in a fixed order
//
// In `transfer` a thread has one or four channels of one head for a slab of tokens, and neighbours have neighbouring
// channels. The last block does the chores. Shared memory holds one number a thread, for a scan or a sum.
#include "recurrence/backends/portable/elements.cuh"
#include "recurrence/staging/jobs.hpp"

namespace warpvet::recurrence::staging {
namespace {

using portable::load;
using portable::store;

/// Numbers that a thread reads before it writes any, so that the reads overlap.
constexpr int kBatch = 16;

/// Those of the tokens from `first` that lie in [begin, end).
struct Run {
  int first, begin, end;

  __device__ bool has(int step) const { return first + step >= begin && first + step < end; }
};

template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Vector {
  T at[kWidth];
};

/// `kWidth` channels of one head.
template <int kWidth>
struct Columns {
  static constexpr int kRun = kWidth == 1 ? kBatch / 2 : kBatch / kWidth;
  using Values = float[kRun][kWidth];

  const TransferJob& job;
  const Transfer& transfer;
  int from_batch, batch, head, channel;
  Activation<float> activations[kWidth];
  GateShare shares[kWidth] = {};

  __device__ void find_activations() {
#pragma unroll
    for (int at = 0; at < kWidth; ++at) {
      activations[at] = transfer.change.activation;
      if (!transfer.change.is_gate) continue;
      activations[at].rate = expf(load(job.a_log, job.a_log.index(head)));
      activations[at].bias = load(job.dt_bias, job.dt_bias.index(head * transfer.channels + channel + at));
    }
  }

  __device__ void gather(Run run, Values& values) const {
    for (int member = 0; member < transfer.group; ++member) {
      Values more;
      read(transfer.from, head * transfer.group + member, run, more);
      each([&](int step, int at) {
        values[step][at] = member == 0 ? more[step][at] : values[step][at] + more[step][at];
      });
    }
  }

  __device__ void change(Run run, Values& values) {
    if (transfer.change.divides) {
      const float* divisors = job.denominators + (std::int64_t{batch} * transfer.tokens + run.first) * transfer.heads;
      each([&](int step, int at) {
        if (run.has(step)) values[step][at] /= divisors[step * transfer.heads + head];
      });
    } else if (transfer.change.raw.data == nullptr) {
      each([&](int step, int at) {
        if (run.has(step)) values[step][at] = activations[at](values[step][at]);
      });
    } else {
      Values inputs;
      read(transfer.change.raw, head, run, inputs);
      each([&](int step, int at) {
        if (!run.has(step)) return;
        const auto gradients = activations[at].backward(inputs[step][at], values[step][at]);
        values[step][at] = gradients.x;
        shares[at].a_log += gradients.log_rate;
        shares[at].dt_bias += gradients.x;
      });
    }
  }

  template <class Wanted>
  __device__ void write(int first, const Values& values, Wanted is_wanted) const {
    const View& to = transfer.to;
    with_type(to.dtype, [&]<class T>(T) {
      T* data = static_cast<T*>(to.data) + to.index(batch, first, head, channel);
      Vector<T, kWidth> narrow[kRun];
      each([&](int step, int at) { narrow[step].at[at] = static_cast<T>(values[step][at]); });
#pragma unroll
      for (int step = 0; step < kRun; ++step) {
        if (is_wanted(step)) reinterpret_cast<Vector<T, kWidth>&>(data[step * to.strides[1]]) = narrow[step];
      }
    });
  }

  __device__ void read(const View& view, int from_head, Run run, Values& values) const {
    with_type(view.dtype, [&]<class T>(T) {
      const T* data = static_cast<const T*>(view.data) + view.index(from_batch, run.first, from_head, channel);
      Vector<T, kWidth> raw[kRun] = {};
#pragma unroll
      for (int step = 0; step < kRun; ++step) {
        if (run.has(step)) raw[step] = reinterpret_cast<const Vector<T, kWidth>&>(data[step * view.strides[1]]);
      }
      each([&](int step, int at) { values[step][at] = static_cast<float>(raw[step].at[at]); });
    });
  }

  template <class Visit>
  __device__ static void with_type(core::DType dtype, Visit visit) {
    if (dtype == core::DType::f32) return visit(float{});
    if (dtype == core::DType::f16) return visit(__half{});
    visit(__nv_bfloat16{});
  }

  template <class Visit>
  __device__ static void each(Visit visit) {
#pragma unroll
    for (int index = 0; index < kRun * kWidth; ++index) visit(index / kWidth, index % kWidth);
  }
};

template <int kWidth>
__device__ void move_slab(const TransferJob& job, const Transfer& transfer, std::int64_t thread) {
  const int row = transfer.heads * transfer.channels;
  const std::int64_t slab = thread * kWidth / row;
  const int within = static_cast<int>(thread * kWidth - slab * row);
  const int batch = static_cast<int>(slab / transfer.batch_slabs());
  const int first = static_cast<int>(slab - std::int64_t{batch} * transfer.batch_slabs()) * transfer.slab_tokens();
  const int last = min(first + transfer.slab_tokens(), transfer.tokens);
  const bool has_gaps = job.offsets != nullptr && !transfer.is_state;
  const int begin = has_gaps ? job.offsets[0] : 0;
  const int end = has_gaps ? job.offsets[job.sequences] : transfer.tokens;
  const bool only_clears = transfer.from.data == nullptr;
  if (only_clears && first >= begin && last <= end) return;

  const int slot = transfer.pool == Pool::none ? batch : job.slots.at(batch, 0);
  // An empty sequence is padding, whose slot may be another's.
  const bool is_empty =
      transfer.pool == Pool::to && job.offsets != nullptr && job.offsets[batch] == job.offsets[batch + 1];
  if (transfer.pool == Pool::to && (slot == kNoSlot || is_empty)) return;
  const bool goes_to_pool = transfer.pool == Pool::to;
  Columns<kWidth> columns{job,
                          transfer,
                          goes_to_pool ? batch : slot,
                          goes_to_pool ? slot : batch,
                          within / transfer.channels,
                          within % transfer.channels};
  columns.find_activations();
#pragma unroll 1
  for (Run run{first, begin, end}; run.first < last; run.first += columns.kRun) {
    typename Columns<kWidth>::Values values = {};
    if (!only_clears && slot != kNoSlot) columns.gather(run, values);
    if (!transfer.change.is_none()) columns.change(run, values);
    columns.write(run.first, values,
                  [&](int step) { return run.first + step < last && !(only_clears && run.has(step)); });
  }
  if (!transfer.change.is_gate || job.gate_shares == nullptr) return;
#pragma unroll
  for (int at = 0; at < kWidth; ++at) job.gate_shares[thread * kWidth + at] = columns.shares[at];
}

/// Each offset becomes the largest so far, held to [0, tokens]. A right table is unchanged.
__device__ void make_offsets_safe(const Chores& chores, int count) {
  __shared__ int largest[kThreads];
  const auto clamped = [&](int at) {
    const std::int64_t offset = chores.table.integer(chores.table.index(at));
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

extern "C" __global__ void __launch_bounds__(kThreads, 3) transfer(const __grid_constant__ TransferJob job) {
  int index = 0;
  unsigned first_block = 0;
  while (index < job.count && blockIdx.x >= job.transfers[index].end_block)
    first_block = job.transfers[index++].end_block;
  if (index < job.count) {
    const std::int64_t thread = std::int64_t{blockIdx.x - first_block} * kThreads + threadIdx.x;
    const Transfer& own = job.transfers[index];
    if (thread >= own.threads()) return;
    return own.is_wide ? move_slab<kWideChannels>(job, own, thread) : move_slab<1>(job, own, thread);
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
