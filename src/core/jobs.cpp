#include "core/jobs.hpp"

#include <algorithm>
#include <array>

namespace warpvet::core {
namespace {

template <class Job>
void launch(Launcher& device, const char* kernel, Job job, std::int64_t blocks, Stream stream) {
  if (blocks == 0) return;
  std::array<void*, 1> arguments = {&job};
  device.launch(kernel, {static_cast<unsigned>(blocks)}, {kJobThreads}, arguments, stream);
}

std::int64_t grid_stride_blocks(std::int64_t count) {
  return std::min<std::int64_t>((count + kJobThreads - 1) / kJobThreads, 4096);
}

}  // namespace

void run(const FillJob& job, Launcher* device, Stream stream) {
  if (device != nullptr) return launch(*device, "fill", job, grid_stride_blocks(job.count), stream);
  for (std::int64_t i = 0; i < job.count; ++i) job.out[i] = fill_value(job, i);
}

void run(const FingerprintJob& job, Launcher* device, Stream stream) {
  if (device != nullptr) return launch(*device, "fingerprint", job, grid_stride_blocks(job.count), stream);
  std::uint64_t sum = 0;
  for (std::int64_t i = 0; i < job.count; ++i) sum += fingerprint_term(job, i);
  *job.sum += sum;
}

void run(const RunningSumJob& job, Launcher* device, Stream stream) {
  if (device != nullptr) return launch(*device, "running_sum", job, grid_stride_blocks(job.row_count), stream);
  for (std::int64_t row = 0; row < job.row_count; ++row) sum_row_in_place(job, row);
}

std::vector<Difference> run(CompareJob job, Launcher* device) {
  std::vector<Difference> blocks((job.count + job.block - 1) / job.block);
  if (device != nullptr && !blocks.empty()) {
    const auto scratch = device->allocate(blocks.size() * sizeof(Difference));
    job.out = static_cast<Difference*>(scratch->data());
    launch(*device, "compare", job, std::ssize(blocks), 0);
    device->copy(blocks.data(), job.out, blocks.size() * sizeof(Difference));
    return blocks;
  }
  std::int64_t index = 0;
  for (Difference& block : blocks) {
    for (const std::int64_t end = std::min(index + job.block, job.count); index < end; ++index) {
      compare_element(job, index, block);
    }
  }
  return blocks;
}

}  // namespace warpvet::core
