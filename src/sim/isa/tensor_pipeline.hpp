// What tcgen05.mma, tcgen05.cp and tcgen05.commit share. A warp's end in order, and do nothing until then.
#pragma once

#include "sim/isa/operands.hpp"

namespace warpvet::sim::isa {

/// Takes the instruction's cta_group. True if it works on both blocks of a pair.
bool take_pairing(Decoder& decoder);

/// The warp's block, or both of its pair, with the even one first.
std::vector<Block*> blocks_of(const Warp& warp, u32 lane, bool is_paired);

/// Stops the launch if the descriptor is bad. `has_wide_pieces` is the swizzle that the operand needs.
SharedMatrix shared_matrix(const Warp& warp, u32 lane, Slot descriptor, bool has_wide_pieces);

/// At the issue of work that will use this much of a block's tensor memory.
void check_area(const Warp& warp, u32 lane, Block& owner, TensorMemory::Area area);

/// `work` is done when all that the warp issued before it has ended.
void enqueue(const Warp& warp, u32 lane, std::function<void(const Accessor& who)> work);

}  // namespace warpvet::sim::isa
