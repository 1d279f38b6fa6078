#include "recurrence/sm90/sm90.hpp"

#include "recurrence/chunked/chunked.hpp"

namespace warpvet::recurrence::sm90 {
namespace {

constexpr chunked::Architecture kHopper{.name = "sm90", .scan_helpers = 128, .gradient_helpers = 0};

}  // namespace

bool supports(const Problem& problem) { return chunked::supports(problem); }
std::size_t saved_bytes(const Problem& problem, bool for_backward) {
  return chunked::saved_bytes(problem, for_backward);
}
std::size_t scratch_bytes(const Problem& problem) { return chunked::scratch_bytes(problem); }

void forward(Queue& queue, const Problem& problem, const Outputs& out, void* saved, bool for_backward, int* spoiled) {
  chunked::forward(kHopper, queue, problem, out, saved, for_backward, spoiled);
}

void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in, const void* saved,
              void* scratch, int* spoiled) {
  chunked::backward(kHopper, queue, problem, d_out, d_in, saved, scratch, spoiled);
}

}  // namespace warpvet::recurrence::sm90
