// tensormap, by which a kernel builds a tensor map of its own.
#include "sim/isa/access.hpp"
#include "sim/tensor_map.hpp"

namespace warpvet::sim::isa {
namespace {

struct Field {
  std::size_t offset;
  u32 bytes;
  u32 count;
};

void copy_out(Decoder& decoder) {
  decoder.ignore(
      {"global", "shared::cta", "tensormap::generic", "release", "cta", "cluster", "gpu", "sys", "sync", "aligned"});
  decoder.require_whole_warp();
  decoder.emit_scalar([to = decoder.address(0), from = decoder.address(1)](Warp& warp, Mask) {
    warp.block.order.hear(warp.index, warp.index);
    Lanes<Piece> data;
    for (u32 done = 0; done < sizeof(TensorMap); done += kPiece) {
      read(warp, {Space::shared, kPiece}, 1, addresses_of(warp.registers, from, done), data[0].data());
      write(warp, {Space::global, kPiece}, 1, addresses_of(warp.registers, to, done), data[0].data());
    }
    warp.block.order.hear(warp.index, warp.index);
  });
}

}  // namespace

void tensor_map_edit(Decoder& decoder) {
  if (decoder.must_choose({"cp_fenceproxy", "replace"}) == 0) return copy_out(decoder);
  constexpr u32 kRank = TensorMap::kMostRank;
  constexpr auto kFields = std::to_array<Field>({{offsetof(TensorMap, address), 8, 1},
                                                 {offsetof(TensorMap, strides), 8, kRank - 1},
                                                 {offsetof(TensorMap, sizes), 4, kRank},
                                                 {offsetof(TensorMap, box), 4, kRank},
                                                 {offsetof(TensorMap, steps), 4, kRank},
                                                 {offsetof(TensorMap, last_dimension), 4, 1},
                                                 {offsetof(TensorMap, element), 4, 1},
                                                 {offsetof(TensorMap, interleave), 4, 1},
                                                 {offsetof(TensorMap, swizzle), 4, 1},
                                                 {offsetof(TensorMap, fills_nan), 4, 1},
                                                 {offsetof(TensorMap, swizzle_atom), 4, 1}});
  const Field field =
      kFields[decoder.must_choose({"global_address", "global_stride", "global_dim", "box_dim", "element_stride", "rank",
                                   "elemtype", "interleave_layout", "swizzle_mode", "fill_mode", "swizzle_atomicity"})];
  decoder.ignore({"tile", "b1024", "b32", "b64"});
  const u64 axis = field.count > 1 ? decoder.literal(1) : 0;
  if (axis >= field.count) decoder.malformed("names a dimension that a tensor map lacks");
  const Access access{decoder.space(), field.bytes};
  note_write(decoder.program, access);
  const Slot value = decoder.in(field.count > 1 ? 2 : 1, field.bytes == 8 ? kB64 : kB32);
  decoder.emit_scalar([=, address = decoder.address(0)](Warp& warp, Mask lanes) {
    const void* row = warp.registers.row<u32>(value).words;
    write(warp, access, lanes, addresses_of(warp.registers, address, field.offset + axis * field.bytes),
          static_cast<const std::byte*>(row));
  });
}

}  // namespace warpvet::sim::isa
