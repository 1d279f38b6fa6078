// Where the elements of a matrix lie: in shared memory, across a warp's registers, and in tensor memory.
#pragma once

#include <optional>

#include "sim/lanes.hpp"

namespace warpvet::sim {

struct Cell {
  u32 row;
  u32 column;
};

/// Shuffles the 16-byte pieces of rows that are `width` bytes long. A width of 16 leaves them alone. The pattern
/// starts at the 128-byte line `first_line`.
u32 swizzled(u32 address, u32 width, u32 first_line = 0);

/// A matrix in shared memory, as the descriptor of a wgmma or a tcgen05.mma gives it.
struct SharedMatrix {
  u32 start;
  u32 leading;
  u32 stride;
  u32 swizzle_width;
  u32 first_line;
  /// The 128-byte swizzle on pieces of 32 bytes, which MN-major tf32 needs.
  bool has_wide_pieces = false;

  static SharedMatrix from_hopper(u64 descriptor);
  /// Empty for a form that is illegal or that the simulator does not know.
  static std::optional<SharedMatrix> from_blackwell(u64 descriptor);

  /// The addresses of the two pieces of 16 bytes that run along K, in each of some whole eights of rows.
  void k_major(u32 first, u32 rows, u32* to) const;
  /// The addresses of some pieces of 16 bytes that run along M or N, at each term of K in turn.
  void mn_major(u32 first, u32 pieces, u32 terms, u32* to) const;
};

// The fragments of mma.sync and wgmma. For A and B, a column counts 32-bit words along K.
Cell a_fragment(u32 lane, u32 word);
Cell b_fragment(u32 lane, u32 word);
Cell accumulator_fragment(u32 lane, u32 element);

enum class TensorShape : u8 { s32x32b, s16x64b, s16x128b, s16x256b, s16x32bx2 };

/// What a lane's register of a tcgen05.ld or .st stands for, from the address given.
Cell tensor_fragment(TensorShape shape, u32 lane, u32 word);
/// The lane of tensor memory that holds a row of a tcgen05.mma with `rows` of them.
u32 tensor_lane(u32 row, u32 rows);

}  // namespace warpvet::sim
