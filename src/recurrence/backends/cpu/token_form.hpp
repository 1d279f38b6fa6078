// The recurrence token by token, for one head of one sequence. In fp64 it is the oracle.
//
// Each member does the arithmetic of its own definition and no other, so non-finite values go where that puts them.
#pragma once

#include <vector>

#include "recurrence/problem.hpp"

namespace warpvet::recurrence::cpu {

struct HeadSizes {
  Gate gate = Gate::none;
  Erase erase = Erase::none;
  std::size_t length = 0;
  std::size_t key_size = 0;
  std::size_t value_size = 0;

  std::size_t g_width() const { return gate == Gate::channel ? key_size : gate == Gate::scalar ? 1 : 0; }
  std::size_t b_width() const { return erase == Erase::channel ? key_size : erase == Erase::scalar ? 1 : 0; }
  std::size_t w_width() const { return erase == Erase::channel ? value_size : 0; }
};

/// The inputs, or their gradients: a dense row a token. The scale is in q, and beta stands in b. The state is [K, V].
template <class Real>
struct HeadInputs {
  std::vector<Real> q, k, v, g, b, w, state;
};

template <class Real>
struct HeadOutputs {
  std::vector<Real> o, state;
};

template <class Real>
HeadOutputs<Real> token_forward(const HeadSizes& sizes, const HeadInputs<Real>& in);

template <class Real>
HeadInputs<Real> token_backward(const HeadSizes& sizes, const HeadInputs<Real>& in, const HeadOutputs<Real>& d_out);

}  // namespace warpvet::recurrence::cpu
