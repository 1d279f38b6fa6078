// Which warps of a block can pass an instruction's guard, as far as the code alone shows.
#pragma once

#include <string_view>
#include <vector>

#include "sim/load/users.hpp"

namespace warpvet::sim {

inline constexpr Mask kAllWarps = kAllLanes;

/// Reads guards of the forms `(%tid.x & bits) == 0` and `(%tid.x & bits) < n`, alone or joined to others by `and`.
class Guards {
 public:
  explicit Guards(const Routine& routine);

  Mask may_run(const ptx::Instruction& instruction) const;

 private:
  using Definitions = std::vector<const ptx::Instruction*>;

  /// Empty unless each one always sets the whole register. A compiler may repeat one on both sides of a branch.
  const Definitions& definitions_of(const ptx::Operand& operand, int depth) const;
  Mask may_pass(const ptx::Operand& guard, int depth) const;
  Mask may_be_true(const ptx::Instruction& definition, int depth) const;
  /// The bits in which the value is known to equal %tid.x.
  u64 thread_bits(const ptx::Operand& value, int depth) const;

  std::vector<Definitions> definitions_;
};

}  // namespace warpvet::sim
