// The operands of the tensor-core instructions, gathered from registers and from shared memory.
#pragma once

#include "sim/block.hpp"
#include "sim/isa/families.hpp"
#include "sim/layouts.hpp"
#include "sim/math/tensor_core.hpp"

namespace warpvet::sim::isa {

enum class Side : u8 { a, b };

/// About how many ordinary instructions a product takes as long as.
inline u64 toil_of(u32 rows, const Factors& b) {
  return 32 + u64{rows} * b.rows * b.terms / (is_narrow(b.type) ? 24 : 64);
}

/// Takes the type of A or B.
FactorType take_factor_type(Decoder& decoder);
/// Takes the type of C or D. An s32 is held as an f32 is.
Format take_sum_format(Decoder& decoder);
/// Whether one instruction can multiply them.
bool can_multiply(FactorType a, FactorType b);

Factors gather(const Registers& registers, const std::vector<Slot>& slots, Side side, FactorType type, bool negate);

void gather_sums(Sums& sums, const Registers& registers, const std::vector<Slot>& slots, Format format);
void scatter_sums(Sums& sums, Registers& registers, const std::vector<Slot>& slots, Format format);

/// Some rows of M or N of a matrix in shared memory.
struct SharedOperand {
  SharedMatrix matrix;
  bool is_mn_major;
  FactorType type;
  u32 first;
  u32 rows;

  /// Only checks the bounds.
  Factors values(const SharedMemory& shared, Witness who, bool negate) const;
  void note_read(SharedMemory& shared, const Accessor& who) const;
  std::string form() const;
};

}  // namespace warpvet::sim::isa
