// Moves a state between global memory and the registers of the warps that scan it.
#pragma once

#include "recurrence/math/finite.cuh"

namespace warpvet::recurrence::chunked {

/// One head's state in fp32, or none.
struct StateView {
  float* data = nullptr;
  int keys = 0, values = 0;
  bool is_value_first = true;

  // Each takes a slab of keys, for a band of values. What the state lacks is left as it is.
  WARPVET_DEVICE void read(int slab, int first_value, Strip<Fragment>& sums) const {
    for_elements(slab, first_value, [&](int block, int at, const float* element, bool exists) {
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.f32 %0, [%1]; }"
                   : "+f"(sums[block][at])
                   : "l"(element), "r"(int{exists})
                   : "memory");
    });
  }

  WARPVET_DEVICE void write(int slab, int first_value, const Strip<Fragment>& sums, FiniteCheck& check) const {
    for_elements(slab, first_value, [&](int block, int at, float* element, bool exists) {
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.f32 [%1], %0; }" ::"f"(check.checked(sums[block][at])),
          "l"(element), "r"(int{exists})
          : "memory");
    });
  }

  template <class Visit>
  WARPVET_DEVICE void for_elements(int slab, int first_value, Visit visit) const {
    int key_stride = is_value_first ? 1 : values, value_stride = is_value_first ? keys : 1;
    // Both sizes are multiples of eight, so all lanes agree on what is there.
    int keys_left = keys - kSlab * slab, values_left = values - first_value;
    // Otherwise the compiler would hold what a read and a write have in common through the whole scan.
    asm volatile("" : "+r"(key_stride), "+r"(value_stride), "+r"(keys_left), "+r"(values_left));
    float* own =
        data + (kSlab * slab + Fragment::column(0)) * key_stride + (first_value + Fragment::row(0)) * value_stride;
    WARPVET_UNROLLED (int eighth = 0; eighth < kSlab / 8; ++eighth, own += 8 * key_stride) {
      WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
        const int value = at / 2 * 8;
        visit(eighth / 2, eighth % 2 * 4 + at, own + (at % 2 * key_stride + value * value_stride),
              8 * eighth < keys_left && value < values_left);
      }
    }
  }
};

}  // namespace warpvet::recurrence::chunked
