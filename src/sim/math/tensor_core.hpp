// One step of a tensor core: D = A B + D, over 32 bytes along K. narrow_core.hpp has the types of 8 bits and fewer.
//
// The products and the accumulator are aligned to the largest exponent among them and cut at 25 fraction bits, added
// exactly, and cut to fp32. A product's exponent is the sum of its factors', so its significand may reach 4.
#pragma once

#include "sim/math/factor_type.hpp"

namespace warpvet::sim {

/// The rows of A, or the columns of B. Each is eight 32-bit words along K.
class Factors {
 public:
  static constexpr u32 kWords = 8;
  static constexpr u32 kWidth = 8;
  static constexpr u32 kMostRows = 256;

  /// Eight rows, side by side so that one vector holds a term of each.
  struct alignas(32) Tile {
    /// As registers hold them, with the first term lowest. A tf32 is a float whose low bits are ignored.
    std::array<std::array<u32, kWidth>, kWords> words;
    std::array<std::array<float, kWidth>, std::size_t{2} * kWords> values;
    /// Packed as the words are.
    std::array<std::array<u32, kWidth>, kWords> exponents;
  };

  /// The count is a multiple of 8. Every word must then be set.
  Factors(FactorType kind, u32 count) : type(kind), terms(kWords * 32 / traits_of(kind).width), rows(count) {}

  u32& word(u32 row, u32 index) { return tiles_[row / kWidth].words[index][row % kWidth]; }
  u32 word(u32 row, u32 index) const { return tile(row).words[index][row % kWidth]; }
  /// Call it once they are all in.
  void decode(bool negate = false);
  const Tile& tile(u32 row) const { return tiles_[row / kWidth]; }

  FactorType type;
  u32 terms;
  u32 rows;
  bool is_negated = false;

 private:
  std::array<Tile, kMostRows / kWidth> tiles_;
};

/// Products are taken this many rows of A at a time, which is what a warp holds.
inline constexpr u32 kWarpRows = 16;

/// Those rows of D, as tiles of eight columns. An f16 accumulator is held as floats, and an s32 as their bits.
class Sums {
 public:
  /// Eight columns lie together, from a multiple of 8.
  float& at(u32 row, u32 column) { return cells_[(column / kWidth * kWarpRows + row) * kWidth + column % kWidth]; }
  void clear(u32 columns) { std::memset(cells_.data(), 0, sizeof(float) * kWarpRows * columns); }

 private:
  static constexpr u32 kWidth = Factors::kWidth;

  alignas(32) std::array<float, std::size_t{kWarpRows} * Factors::kMostRows> cells_;
};

/// The scales of a block-scaled product. Each row's are the low bytes of a word, and share K equally.
struct Scales {
  u32 count;
  bool is_e4m3;  ///< Otherwise they are ue8m0.
  std::array<u32, kWarpRows> of_a;
  std::array<u32, Factors::kMostRows> of_b;
};

struct Accumulator {
  Format format = kF32;  ///< Also for an s32.
  bool saturates = false;
  /// Hopper's wgmma keeps fewer bits of an fp8 sum.
  bool is_short = false;
};

/// Adds the product of B and the rows of A from `first`.
void accumulate(const Factors& a, u32 first, const Factors& b, Sums& sums, Accumulator accumulator,
                const Scales* scales = nullptr);

}  // namespace warpvet::sim
