// Each family of instructions decodes its own, in a file of its name.
#pragma once

#include "sim/load/decoder.hpp"

namespace warpvet::sim::isa {

void integer(Decoder& decoder);
void floating(Decoder& decoder);
void half(Decoder& decoder);
void real_extreme(Decoder& decoder);
void approximate(Decoder& decoder);
void logic(Decoder& decoder);
void bit_field(Decoder& decoder);
void compare(Decoder& decoder);
void convert(Decoder& decoder);
void move(Decoder& decoder);
void load_store(Decoder& decoder);
void atomic(Decoder& decoder);
void warp_wide(Decoder& decoder);
void control(Decoder& decoder);
void barrier(Decoder& decoder);
void mbarrier(Decoder& decoder);
void async_copy(Decoder& decoder);
void async_store(Decoder& decoder);
void bulk_copy(Decoder& decoder);
void tensor_map_edit(Decoder& decoder);
void matrix_move(Decoder& decoder);
void mma(Decoder& decoder);
void wmma(Decoder& decoder);
void wgmma(Decoder& decoder);
void tensor_memory(Decoder& decoder);
void tensor_product(Decoder& decoder);
void tensor_copy(Decoder& decoder);
void tensor_commit(Decoder& decoder);

}  // namespace warpvet::sim::isa
