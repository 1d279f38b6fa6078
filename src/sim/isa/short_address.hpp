// Addresses in the parameter and constant spaces, which a kernel may hold in 32 bits.
#pragma once

#include <algorithm>

#include "sim/load/decoder.hpp"

namespace warpvet::sim::isa {

class ShortAddress {
 public:
  /// Before the instruction's space is taken.
  explicit ShortAddress(const Decoder& decoder) {
    if (decoder.has("param") || decoder.has("param::entry")) buffers_.push_back(0);
    if (!decoder.has("const")) return;
    const std::vector<ptx::Variable>& variables = decoder.module.variables;
    for (u64 at = 0; at < variables.size(); ++at) {
      if (variables[at].space == ptx::Space::constant) buffers_.push_back(at + 1);
    }
  }

  bool is_possible() const { return !buffers_.empty(); }

  /// One that has strayed from its space is left as it is, and so reaches no buffer.
  u64 widened(u64 address) const {
    const u64 index = address >> kShortShift;
    return std::ranges::binary_search(buffers_, index) ? buffer_base(index) + address % (1 << kShortShift) : address;
  }

 private:
  std::vector<u64> buffers_;
};

}  // namespace warpvet::sim::isa
