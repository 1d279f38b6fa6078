// The l2norm of q and k, and linear attention's denominators, for one head of one sequence.
#pragma once

#include "recurrence/activation.hpp"
#include "recurrence/backends/cpu/token_form.hpp"
#include "recurrence/backends/cpu/vectors.hpp"

namespace warpvet::recurrence::cpu {

template <class Real>
Real inverse_norm(const Real* row, std::size_t width) {
  // The fp32 constant is 1e-6 to only eight digits.
  constexpr double kEpsilon = 1e-6;
  static_assert(static_cast<float>(kEpsilon) == kNormEpsilon);
  return 1 / std::sqrt(dot(row, row, width) + static_cast<Real>(kEpsilon));
}

template <class Real>
void l2norm(std::vector<Real>& rows, std::size_t width) {
  for (std::size_t at = 0; at < rows.size(); at += width) scale(&rows[at], inverse_norm(&rows[at], width), width);
}

/// Takes `d` from the gradient of the unit rows to that of the raw ones.
template <class Real>
void l2norm_backward(std::vector<Real> rows, std::vector<Real>& d, std::size_t width) {
  for (std::size_t at = 0; at < rows.size(); at += width) {
    const Real inverse = inverse_norm(&rows[at], width);
    scale(&rows[at], inverse, width);
    add_scaled(&d[at], -dot(&rows[at], &d[at], width), &rows[at], width);
    scale(&d[at], inverse, width);
  }
}

/// q_t . z_t + epsilon for each token, where z_t = z_(t-1) + k_t. It takes `key_sum` from the first z to the last.
template <class Real>
std::vector<Real> denominators(const HeadInputs<Real>& in, std::vector<Real>& key_sum) {
  const std::size_t width = key_sum.size();
  std::vector<Real> found;
  for (std::size_t at = 0; at < in.k.size(); at += width) {
    add_scaled(key_sum.data(), Real{1}, &in.k[at], width);
    found.push_back(dot(&in.q[at], key_sum.data(), width) + static_cast<Real>(kDenominatorEpsilon));
  }
  return found;
}

template <class Real>
void divide_rows(std::vector<Real>& rows, const std::vector<Real>& divisors, std::size_t width) {
  for (std::size_t at = 0; at < rows.size(); ++at) rows[at] /= divisors[at / width];
}

/// Adds the denominators' share to the numerators' d.q and d.k, and takes `d_key_sum` from the last z to the first.
/// A numerator is linear in q, so its product with its gradient is q . dq, and it need not be kept.
template <class Real>
void denominators_backward(const HeadInputs<Real>& in, std::vector<Real> key_sum, const std::vector<Real>& divisors,
                           HeadInputs<Real>& d, std::vector<Real>& d_key_sum) {
  const std::size_t width = key_sum.size();
  std::vector<Real> d_divisors(divisors.size());
  for (std::size_t token = 0; token < divisors.size(); ++token) {
    const std::size_t at = token * width;
    add_scaled(key_sum.data(), Real{1}, &in.k[at], width);
    d_divisors[token] = -dot(&in.q[at], &d.q[at], width) / divisors[token];
    add_scaled(&d.q[at], d_divisors[token], key_sum.data(), width);
  }
  for (std::size_t token = divisors.size(); token-- > 0;) {
    add_scaled(d_key_sum.data(), d_divisors[token], &in.q[token * width], width);
    add_scaled(&d.k[token * width], Real{1}, d_key_sum.data(), width);
  }
}

}  // namespace warpvet::recurrence::cpu
