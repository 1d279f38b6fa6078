// The verifier's own kernels. Most are thin loops round an element function that the host shares, so the CPU's
// tests cover the arithmetic. A block's threads all have one role, and only `compare` uses shared memory.
#include "core/jobs.hpp"
#include "gpu/heap_jobs.hpp"
#include "gpu/turns_job.hpp"

using namespace warpvet::core;
using namespace warpvet::gpu;

namespace {

__device__ std::int64_t first_index() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ std::int64_t grid_stride() { return std::int64_t{gridDim.x} * blockDim.x; }

__device__ void check_margin(const Extent& extent, std::uint64_t from, std::uint64_t to, StrayWrite* result) {
  for (std::uint64_t address = from + threadIdx.x; address < to; address += blockDim.x) {
    if (*reinterpret_cast<const std::uint8_t*>(address) == kCanary) continue;
    result->offset = static_cast<std::int64_t>(address - extent.payload);
    result->tensor_bytes = static_cast<std::int64_t>(extent.payload_end - extent.payload);
    result->found = 1;
    return;
  }
}

}  // namespace

// out[i] = fill_value(i)
extern "C" __global__ void fill(FillJob job) {
  for (std::int64_t i = first_index(); i < job.count; i += grid_stride()) job.out[i] = fill_value(job, i);
}

// *sum += sum over i of fingerprint_term(i), modulo 2^64
extern "C" __global__ void fingerprint(FingerprintJob job) {
  unsigned long long sum = 0;
  for (std::int64_t i = first_index(); i < job.count; i += grid_stride()) sum += fingerprint_term(job, i);
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(reinterpret_cast<unsigned long long*>(job.sum), sum);
}

// rows[r][i] = rows[r][0] + ... + rows[r][i], one thread a row
extern "C" __global__ void running_sum(RunningSumJob job) {
  for (std::int64_t row = first_index(); row < job.row_count; row += grid_stride()) sum_row_in_place(job, row);
}

// out[b] = the Difference of block b. Shared memory: one partial Difference a thread, merged as a tree.
extern "C" __global__ void compare(CompareJob job) {
  __shared__ alignas(Difference) unsigned char bytes[kJobThreads * sizeof(Difference)];
  auto* partials = reinterpret_cast<Difference*>(bytes);
  const std::int64_t begin = blockIdx.x * job.block;
  const std::int64_t end = min(begin + job.block, job.count);
  Difference mine;
  for (std::int64_t i = begin + threadIdx.x; i < end; i += kJobThreads) compare_element(job, i, mine);
  partials[threadIdx.x] = mine;
  for (unsigned half = kJobThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partials[threadIdx.x].merge(partials[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) job.out[blockIdx.x] = partials[0];
}

// The payload gets the poison and the margins the canary, 16 bytes a thread.
extern "C" __global__ void poison(PoisonJob job) {
  const Extent& extent = job.extent;
  for (std::uint64_t word = extent.begin + 16 * first_index(); word < extent.end; word += 16 * grid_stride()) {
    const bool inside = word + 16 > extent.payload && word < extent.payload_end;
    if (inside && (word < extent.payload || word + 16 > extent.payload_end)) {
      for (std::uint64_t address = word; address < word + 16; ++address) {
        *reinterpret_cast<std::uint8_t*>(address) =
            address >= extent.payload && address < extent.payload_end ? job.poison : kCanary;
      }
    } else {
      const unsigned four = 0x01010101U * (inside ? job.poison : kCanary);
      *reinterpret_cast<uint4*>(word) = make_uint4(four, four, four, four);
    }
  }
}

// Block b looks for a changed byte in the margins of extent b. Any one of several stray writes may be the one reported.
extern "C" __global__ void check_canaries(CanaryJob job) {
  const Extent extent = job.extents[blockIdx.x];
  check_margin(extent, extent.begin, extent.payload, job.result);
  check_margin(extent, extent.payload_end, extent.end, job.result);
}

// One thread watches the clock, which jumps whenever another process has its turn.
extern "C" __global__ void time_turns(TurnsJob job) {
  constexpr std::uint64_t kShortestAbsence = 50'000;
  const auto now = [] {
    std::uint64_t nanoseconds = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  };
  const std::uint64_t start = now();
  std::uint64_t last = start;
  for (std::uint64_t own = 0; own < job.own_nanoseconds && last - start < job.most_nanoseconds;) {
    const std::uint64_t step = now() - last;
    own += step < kShortestAbsence ? step : 0;
    last += step;
  }
  *job.nanoseconds = last - start;
}
