// Which warps of a block can pass an instruction's guard, as far as the code alone shows.
#pragma once

#include <array>
#include <vector>

#include "sim/load/users.hpp"

namespace warpvet::sim {

inline constexpr Mask kAllWarps = kAllLanes;

/// Reads guards of the forms `x == 0` and `x < n`, where x has bits of %tid.x, alone or joined to others by `and`.
class Guards {
 public:
  explicit Guards(const Routine& routine);

  Mask may_run(const ptx::Instruction& instruction) const;

 private:
  using Definitions = std::vector<const ptx::Instruction*>;
  /// For each warp, the bits of a value that are surely one in all its lanes.
  using Ones = std::array<u64, kLanes>;

  /// Empty unless each one always sets the whole register. A compiler may repeat one on both sides of a branch.
  const Definitions& definitions_of(const ptx::Operand& operand, int depth) const;
  Mask may_pass(const ptx::Operand& guard, int depth) const;
  Mask may_be_true(const ptx::Instruction& definition, int depth) const;
  /// An `or` may bring in a sign, so it is not followed for a signed comparison.
  Ones ones_in(const ptx::Operand& value, bool is_signed, int depth) const;
  Ones ones_from(const ptx::Instruction& definition, bool is_signed, int depth) const;

  std::vector<Definitions> definitions_;
};

}  // namespace warpvet::sim
