#include "recurrence/portable/portable.hpp"

#include <algorithm>

namespace warpvet::recurrence::portable {
namespace {

/// More would only wait for a multiprocessor, holding scratch memory.
constexpr std::size_t kMostBlocks = 512;
constexpr int kBlocksAMultiprocessor = 4;

int stretch_of(const Problem& problem) {
  const int segments = (problem.tokens + kSegmentTokens - 1) / kSegmentTokens;
  return std::max(static_cast<int>(std::ceil(std::sqrt(segments))), 1);
}

/// As backward.cu maps it.
std::size_t block_bytes(const Problem& problem) {
  const std::size_t tile = sizeof(float) * kThreads * kColumns * lane_rows(problem);
  return tile * (kSegmentTokens + 2 * stretch_of(problem) * tiles(problem));
}

std::size_t states(const Problem& problem) { return static_cast<std::size_t>(problem.sequences) * problem.heads; }

std::size_t segment_bytes(const Problem& problem) {
  return sizeof(float) * kKeyVectors * kSegmentTokens * 32 * lane_rows(problem);
}

std::string kernel_name(const char* direction, const Problem& problem) {
  return direction + std::to_string(32 * lane_rows(problem));
}

}  // namespace

std::size_t scratch_bytes(const Problem& problem, std::size_t budget) {
  const std::size_t affordable = std::max<std::size_t>(budget / block_bytes(problem), 1);
  return std::min({affordable, states(problem), kMostBlocks}) * block_bytes(problem);
}

void forward(Queue& queue, const Problem& problem, const Outputs& out, const int* only) {
  const auto blocks = static_cast<unsigned>(states(problem) * tiles(problem));
  queue.launch({"portable_forward", kernel_name("token_forward_", problem), {blocks}, kThreads, segment_bytes(problem)},
               ForwardJob{problem, out, only});
}

void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in, void* scratch,
              std::size_t scratch_size, const int* only) {
  const std::size_t each = block_bytes(problem);
  const auto resident = static_cast<std::size_t>(queue.multiprocessors()) * kBlocksAMultiprocessor;
  const auto blocks = static_cast<unsigned>(std::min({scratch_size / each, states(problem), resident}));
  const auto floats = static_cast<std::int64_t>(each / sizeof(float));
  queue.launch(
      {"portable_backward", kernel_name("token_backward_", problem), {blocks}, kThreads, 2 * segment_bytes(problem)},
      BackwardJob{problem, d_out, d_in, only, static_cast<float*>(scratch), floats, stretch_of(problem)});
}

}  // namespace warpvet::recurrence::portable
