// The host's side of the chunked back ends, which differ only in their kernels.
//
// Every row of the inputs and of dO must start on 16 bytes, with strides above zero, and so must the rows of the
// results. Scalar g and beta are free of this. Rows that belong to no sequence are neither read nor written.
//
// `spoiled` holds an int for each sequence and head. These kernels only ever set one, to 1, where a result is not
// finite; the caller then has that head redone token by token.
#pragma once

#include <string_view>

#include "recurrence/problem.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::chunked {

struct Architecture {
  std::string_view name;  ///< Its images' names start with this.
  int capability;         ///< As 10 * major + minor.

  /// Where no gate has channels, its reverse scan and gradients are one kernel.
  bool fuses_backward;
  /// Its kernels have never run on a card, so each card must first pass the self-test.
  bool needs_self_test;
};

inline constexpr std::array<Architecture, 2> kArchitectures = {{
    {"sm_90a", 90, true, false},
    {"sm_100a", 100, false, true},
}};

/// Null if there are no kernels for it.
const Architecture* architecture_for(int capability);
std::string image_name(const Architecture& architecture, Gate gate, Erase erase, core::DType dtype);

inline constexpr std::string_view kSupported = "bfloat16 or float16 with K and V of 64 or 128";
bool supports(const Problem& problem);

// These depend on the sizes and kinds alone, and on whether there are offsets.
/// What the forward writes for itself, and if `for_backward` also for the backward, which does not change it.
std::size_t saved_bytes(const Problem& problem, bool for_backward);
/// What each needs while it runs.
std::size_t forward_scratch_bytes(const Architecture& architecture, const Problem& problem);
std::size_t backward_scratch_bytes(const Architecture& architecture, const Problem& problem);

void forward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& out, void* saved,
             bool for_backward, void* scratch, int* spoiled);
void backward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& d_out,
              const Operands& d_in, const void* saved, void* scratch, int* spoiled);

}  // namespace warpvet::recurrence::chunked
