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

/// What compare_element gives where every value is finite, several times as fast. Elsewhere it gives false.
template <class Truth>
bool compare_finite(const CompareJob& job, std::int64_t begin, std::int64_t end, Difference& into) {
  double error = 0, scale = 0, witness = 0;
  std::int64_t worst = -1;
  for (std::int64_t index = begin; index < end; ++index) {
    const double truth = job.truth.as<Truth>(index);
    const double excess = std::fabs(job.actual.as<float>(index) - truth) - job.relative * std::fabs(truth);
    witness += excess;
    worst = excess > error ? index : worst;
    error = std::max(error, excess);
    scale = std::max(scale, std::fabs(truth));
  }
  if (finite(witness)) into = {.error = error, .scale = scale, .worst = worst};
  return finite(witness);
}

Difference compare_block(const CompareJob& job, std::int64_t begin, std::int64_t end) {
  Difference block;
  if (job.actual.type == DType::f32) {
    if (job.truth.type == DType::f32 && compare_finite<float>(job, begin, end, block)) return block;
    if (job.truth.type == DType::f64 && compare_finite<double>(job, begin, end, block)) return block;
  }
  for (std::int64_t index = begin; index < end; ++index) compare_element(job, index, block);
  return block;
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
    const auto scratch = device->borrow(blocks.size() * sizeof(Difference));
    job.out = static_cast<Difference*>(scratch->data());
    launch(*device, "compare", job, std::ssize(blocks), 0);
    device->copy(blocks.data(), job.out, blocks.size() * sizeof(Difference));
    return blocks;
  }
  for (std::int64_t begin = 0; Difference & block : blocks) {
    const std::int64_t end = std::min(begin + job.block, job.count);
    block = compare_block(job, begin, end);
    begin = end;
  }
  return blocks;
}

}  // namespace warpvet::core
