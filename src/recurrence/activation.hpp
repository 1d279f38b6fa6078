// What turns a raw g or beta into the recurrence's, and its derivatives. Compiled for the host and for the GPU.
#pragma once

#include "core/dtype.hpp"

namespace warpvet::recurrence {

/// Keeps linear attention's denominator from zero.
inline constexpr double kDenominatorEpsilon = 1e-10;

enum class Curve : std::uint8_t {
  identity,
  softplus,  ///< -rate softplus(x + bias)
  sigmoid,   ///< height sigmoid(rate (x + bias))
};

template <class Real>
struct Activation {
  Curve curve = Curve::identity;
  Real height = 1;
  Real rate = 1;  ///< exp(A_log)
  Real bias = 0;

  struct Gradients {
    Real x;  ///< And the bias's.
    Real log_rate;
  };

  WARPVET_PORTABLE Real operator()(Real x) const {
    if (curve == Curve::identity) return x;
    return curve == Curve::softplus ? -rate * softplus(x + bias) : height * sigmoid(rate * (x + bias));
  }

  WARPVET_PORTABLE Gradients backward(Real x, Real d_result) const {
    if (curve == Curve::identity) return {d_result, 0};
    if (curve == Curve::softplus) return {-d_result * rate * sigmoid(x + bias), d_result * (*this)(x)};
    // 1 - sigmoid would cancel where it saturates.
    const Real inner = rate * (x + bias);
    const Real d_x = d_result * height * sigmoid(inner) * sigmoid(-inner) * rate;
    return {d_x, d_x * (x + bias)};
  }

  static WARPVET_PORTABLE Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
  static WARPVET_PORTABLE Real softplus(Real x) { return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))); }
};

}  // namespace warpvet::recurrence
