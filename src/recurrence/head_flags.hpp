// A set of the heads of a call's sequences, on the device. Compiled for the host and for the GPU.
#pragma once

#include "core/dtype.hpp"

namespace warpvet::recurrence {

/// A word that says whether the set has any, and then one for each sequence and head. There is no set if it is null.
struct HeadFlags {
  int* words = nullptr;

  static constexpr int count_for(int states) { return states + 1; }

  WARPVET_PORTABLE bool exists() const { return words != nullptr; }
  WARPVET_PORTABLE bool any() const { return words[0] != 0; }
  WARPVET_PORTABLE bool has(int state) const { return words[1 + state] != 0; }

#ifdef __CUDACC__
  /// Many threads may do so at once.
  __device__ void add(int state) const {
    asm volatile("st.relaxed.gpu.b32 [%0], 1; st.relaxed.gpu.b32 [%1], 1;" ::"l"(words), "l"(words + 1 + state)
                 : "memory");
  }
#endif
};

}  // namespace warpvet::recurrence
