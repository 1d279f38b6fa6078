#include "recurrence/backends/portable/portable.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "recurrence/backends/portable/layout.hpp"

namespace warpvet::recurrence::portable {
namespace {

/// More would only wait for a multiprocessor, holding scratch memory.
constexpr std::size_t kMostBlocks = 512;
/// For the backward's checkpoints.
constexpr std::size_t kScratchBudget = std::size_t{512} << 20;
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

class PortableBackend final : public Backend {
 public:
  std::string refusal(const Problem& problem) const override {
    if (problem.key_size <= kMostChannels) return "";
    return core::cat("on a GPU the head size K must be at most ", kMostChannels, ", and is ", problem.key_size);
  }

  bool needs_aligned_rows() const override { return false; }
  bool may_spoil() const override { return false; }
  ByteRates saved_bytes(const Problem& /*problem*/) const override { return {}; }
  std::size_t forward_scratch_bytes(const Problem& /*problem*/) const override { return 0; }
  std::size_t backward_scratch_bytes(const Problem& problem) const override {
    return scratch_bytes(problem, kScratchBudget);
  }

  void forward(Queue& queue, const Problem& problem, const Outputs& out, const Buffers& buffers) const override {
    const auto blocks = static_cast<unsigned>(states(problem) * tiles(problem));
    queue.launch(
        {"portable_forward", kernel_name("token_forward_", problem), {blocks}, kThreads, segment_bytes(problem)},
        ForwardJob{problem, out, buffers.redone});
  }

  void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in,
                const Buffers& buffers) const override {
    const std::size_t each = block_bytes(problem);
    const auto resident = static_cast<std::size_t>(queue.multiprocessors()) * kBlocksAMultiprocessor;
    const auto blocks = static_cast<unsigned>(std::min({buffers.scratch.size() / each, states(problem), resident}));
    const auto floats = static_cast<std::int64_t>(each / sizeof(float));
    auto* scratch = reinterpret_cast<float*>(buffers.scratch.data());
    queue.launch(
        {"portable_backward", kernel_name("token_backward_", problem), {blocks}, kThreads, 2 * segment_bytes(problem)},
        BackwardJob{problem, d_out, d_in, buffers.redone, scratch, floats, stretch_of(problem)});
  }
};

}  // namespace

const Backend& backend() {
  static const PortableBackend portable;
  return portable;
}

std::size_t scratch_bytes(const Problem& problem, std::size_t budget) {
  const std::size_t affordable = std::max<std::size_t>(budget / block_bytes(problem), 1);
  return std::min({affordable, states(problem), kMostBlocks}) * block_bytes(problem);
}

void redo_steep_starts(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in) {
  const auto blocks = static_cast<unsigned>(states(problem) * tiles(problem));
  queue.launch({"steep_start", kernel_name("steep_start_", problem), {blocks}, kThreads, segment_bytes(problem)},
               BackwardJob{problem, d_out, d_in});
}

}  // namespace warpvet::recurrence::portable
