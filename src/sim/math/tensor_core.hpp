// One step of a tensor core: D = A B + D, over 16 terms of 16 bits or 8 of tf32.
//
// The products and the accumulator are aligned to the largest exponent among them and cut at 25 fraction bits, added
// exactly, and cut to fp32. A product's exponent is the sum of its factors', so its significand may reach 4.
#pragma once

#include <vector>

#include "sim/math/formats.hpp"

namespace warpvet::sim {

/// A matrix of factors, with the terms of a sum running down its columns.
class Factors {
 public:
  /// The count of columns is a multiple of 8.
  Factors(Format kind, u32 count)
      : format(kind), terms(kind == kTF32 ? 8 : 16), columns(count), bits_(std::size_t{terms} * columns) {}

  /// As a register holds it: 16 bits, or for tf32 a float whose low bits are ignored.
  u32& at(u32 term, u32 column) { return bits_[term * columns + column]; }
  u32* data() { return bits_.data(); }
  /// Call it once they are all in.
  void decode(bool negate = false);

  Format format;
  u32 terms;
  u32 columns;
  std::vector<float> values;
  std::vector<s32> exponents;

 private:
  std::vector<u32> bits_;
};

/// `sums` is row `row` of D, with one value for each column of B. An f16 accumulator is held as a float.
void accumulate(const Factors& a, u32 row, const Factors& b, float* sums, Format accumulator);

}  // namespace warpvet::sim
