// Lets dY go from the reverse scan to `gradients` as dv = beta dY, for a scalar beta.
//
// dv is then written once, and `gradients` divides beta out again in fp32. A token whose beta is near zero passes dY
// itself, as do all in float16, where the product could lose digits that dY has.
//
// dbeta = dv . U / beta^2 would spare the read of v too, but U's roundings take that past its bound.
#pragma once

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::chunked {

WARPVET_DEVICE bool may_carry_beta() { return kCarriesBeta && is_bf16(); }
WARPVET_DEVICE bool is_carried(float beta) { return may_carry_beta() && fabsf(beta) >= 0x1p-16F; }

WARPVET_DEVICE Fragment with_carried(const Fragment& values, const Fragment& betas) {
  return Fragment::of([&](int at) { return is_carried(betas[at]) ? values[at] * betas[at] : values[at]; });
}

WARPVET_DEVICE float without_carried(float value, float beta) {
  return is_carried(beta) ? value * reciprocal(beta) : value;
}

WARPVET_DEVICE Fragment without_carried(const Fragment& values, const Fragment& betas) {
  return Fragment::of([&](int at) { return without_carried(values[at], betas[at]); });
}

}  // namespace warpvet::recurrence::chunked
