// tcgen05.cp, from shared memory to tensor memory.
#include "core/text.hpp"
#include "sim/isa/access.hpp"
#include "sim/isa/tensor_pipeline.hpp"

namespace warpvet::sim::isa {
namespace {

constexpr u32 kRows = TensorMemory::kRows;
constexpr u32 kWordsInPiece = kPiece / sizeof(u32);

/// Every shape fills all lanes, with copies of its rows if it has fewer.
struct Shape {
  std::string_view name;
  std::string_view multicast;
  u32 rows;
  u32 pieces;
  std::array<u32, 4> quarters;  ///< Which 32 rows each quarter of the lanes gets.
};

constexpr auto kShapes = std::to_array<Shape>({{"128x256b", "", 128, 2, {0, 1, 2, 3}},
                                               {"128x128b", "", 128, 1, {0, 1, 2, 3}},
                                               {"64x128b", "warpx2::02_13", 64, 1, {0, 1, 0, 1}},
                                               {"64x128b", "warpx2::01_23", 64, 1, {0, 0, 1, 1}},
                                               {"32x128b", "warpx4", 32, 1, {0, 0, 0, 0}}});

void copy(const Shape& shape, const SharedMatrix& matrix, TensorMemory::Area area, Block& owner, const Accessor& who) {
  std::array<u32, std::size_t{2} * kRows> addresses;
  matrix.k_major(0, shape.rows, addresses.data());
  owner.tensor.note_write(area, who);
  for (u32 lane = 0; lane < kRows; ++lane) {
    const u32 row = shape.quarters[lane / kLanes] * kLanes + lane % kLanes;
    for (u32 piece = 0; piece < shape.pieces; ++piece) {
      std::memcpy(&owner.tensor.at(lane, area.column + piece * kWordsInPiece),
                  owner.shared.read(who, addresses[2 * row + piece], kPiece), kPiece);
    }
  }
}

}  // namespace

void tensor_copy(Decoder& decoder) {
  decoder.take("cp");
  const bool is_paired = take_pairing(decoder);
  const auto* shape = std::ranges::find_if(kShapes, [&](const Shape& one) {
    return decoder.has(one.name) && (one.multicast.empty() || decoder.has(one.multicast));
  });
  if (shape == kShapes.end()) decoder.unsupported();
  decoder.ignore({shape->name, shape->multicast});
  decoder.emit_scalar([=, to = decoder.address(0), descriptor = decoder.in(1, kB64)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    for_lanes(lanes, [&](u32 lane) {
      const SharedMatrix matrix = shared_matrix(warp, lane, descriptor, false);
      const u32 address = to.tensor(warp.registers, lane);
      const TensorMemory::Area area{address >> 16, kRows, address & 0xFFFF, shape->pieces * kWordsInPiece};
      const std::vector<Block*> owners = blocks_of(warp, lane, is_paired);
      for (Block* owner : owners) check_area(warp, lane, *owner, area);
      block.reporter.forms.insert(core::cat("tcgen05.cp ", shape->name, shape->multicast.empty() ? "" : " ",
                                            shape->multicast, is_paired ? " for a pair" : ""));
      block.toil += owners.size() * kRows;
      enqueue(warp, lane, [=, &block](const Accessor& who) {
        for (Block* owner : owners) {
          block.visit(*owner, who);
          copy(*shape, matrix, area, *owner, who);
        }
      });
    });
  });
}

}  // namespace warpvet::sim::isa
