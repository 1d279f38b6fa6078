// The host's side of the chunked back ends, which differ only in their kernels. sm90/sm90.hpp has the terms.
#pragma once

#include "recurrence/problem.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::chunked {

struct Architecture {
  const char* name;  ///< The start of its images' names.
  /// What each kernel's block has beyond a warp for each band.
  unsigned scan_helpers;
  unsigned gradient_helpers;
};

bool supports(const Problem& problem);
std::size_t saved_bytes(const Problem& problem, bool for_backward);
std::size_t scratch_bytes(const Problem& problem);

void forward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& out, void* saved,
             bool for_backward, int* spoiled);
void backward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& d_out,
              const Operands& d_in, const void* saved, void* scratch, int* spoiled);

}  // namespace warpvet::recurrence::chunked
