// The operands of normalised linear attention's products. Its sums would overflow float16, so there they are in TF32,
// which holds every float16 exactly.
#pragma once

#include <type_traits>

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::normalised {

using namespace chunked;

/// A Fragment in TF32.
struct Wide {
  Fragment values;
};

inline constexpr bool kIsWide = WARPVET_IN_TF32;
using Term = std::conditional_t<kIsWide, Wide, Packed>;

/// sum + left right^T. The order of the terms is free, so each lane brings the columns that it has.
WARPVET_DEVICE Fragment multiply(const Wide& left, const Wide& right, Fragment sum = {}) {
  const auto bits = [](const Wide& wide, int at) { return __float_as_uint(wide.values[at]); };
  WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
    const int terms = at / 2 * 4, half = at % 2;
    float* to = sum.at + 4 * half;
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3])
        : "r"(bits(left, terms)), "r"(bits(left, terms + 2)), "r"(bits(left, terms + 1)), "r"(bits(left, terms + 3)),
          "r"(bits(right, terms + 2 * half)), "r"(bits(right, terms + 2 * half + 1)));
  }
  return sum;
}

WARPVET_DEVICE Fragment unpack(const Wide& wide) { return wide.values; }

template <class T = Term>
WARPVET_DEVICE T rounded(const Fragment& fragment) {
  if constexpr (std::is_same_v<T, Wide>) {
    return {Fragment::of([&](int at) {
      u32 bits;
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(fragment[at]));
      return __uint_as_float(bits);
    })};
  } else {
    return pack(fragment);
  }
}

/// Of inputs, exactly.
template <class T = Term>
WARPVET_DEVICE T term_of(const Packed& inputs) {
  if constexpr (std::is_same_v<T, Wide>) {
    return {chunked::unpack(inputs)};
  } else {
    return inputs;
  }
}

/// A block as the sum of two, which keeps twice their digits.
template <class T>
struct alignas(16) PartsOf {
  T high, low;
};

/// An infinity stays one, so that an infinite denominator gives a factor of zero.
template <class T = Term>
WARPVET_DEVICE PartsOf<T> split(const Fragment& fragment) {
  const T high = rounded<T>(fragment);
  const Fragment rest = fragment - unpack(high);
  return {high, rounded<T>(Fragment::of([&](int at) { return isnan(rest[at]) ? 0.0F : rest[at]; }))};
}

/// A lane's share of a block in shared memory, as two halves of sixteen bytes.
template <class T = Term>
WARPVET_DEVICE void store_parts(uint4& first, uint4& second, const Fragment& fragment) {
  if constexpr (std::is_same_v<T, Wide>) {
    reinterpret_cast<float4&>(first) = {fragment[0], fragment[1], fragment[2], fragment[3]};
    reinterpret_cast<float4&>(second) = {fragment[4], fragment[5], fragment[6], fragment[7]};
  } else {
    const PartsOf<T> parts = split<T>(fragment);
    reinterpret_cast<T&>(first) = parts.high;
    reinterpret_cast<T&>(second) = parts.low;
  }
}

template <class T = Term>
WARPVET_DEVICE PartsOf<T> load_parts(const uint4& first, const uint4& second) {
  if constexpr (std::is_same_v<T, Wide>) {
    const float4 low = reinterpret_cast<const float4&>(first), high = reinterpret_cast<const float4&>(second);
    return split<T>({{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}});
  } else {
    return {reinterpret_cast<const T&>(first), reinterpret_cast<const T&>(second)};
  }
}

}  // namespace warpvet::recurrence::normalised
