// st.async and red.async, which write to a peer's shared memory and count their bytes on an mbarrier there.
#include "sim/isa/access.hpp"
#include "sim/isa/reduction.hpp"

namespace warpvet::sim::isa {
namespace {

struct Parcel {
  Witness who;
  SharedPlace to;
  SharedPlace barrier;
  Piece data;
};

void deliver(Block& block, Parcel parcel, u32 bytes, const std::optional<Reduction>& reduction, const Clock& seen) {
  Accessor who =
      block.order.ending(parcel.who, seen, block.order.agent(Order::Stream::mbarrier, parcel.barrier.address));
  who.stamp.is_strong = reduction.has_value();
  SharedMemory& shared = parcel.to.block->shared;
  if (reduction) reduction->combine(parcel.data.data(), shared.read(who, parcel.to.address, bytes), bytes);
  shared.write(who, parcel.to.address, bytes, parcel.data.data());
  block.complete_bytes(parcel.barrier, who, parcel.who, bytes);
}

}  // namespace

void async_store(Decoder& decoder) {
  decoder.take("async");
  decoder.must_choose({"mbarrier::complete_tx::bytes"});
  decoder.ignore({"weak", "relaxed", "cluster", "shared::cluster"});
  const u32 count = 1U << (decoder.choose({"v2", "v4"}) + 1);
  const Type type = decoder.type();
  const u32 size = type.width / 8;
  if (size < 4 || size * count > kPiece || (decoder.opcode() != "st" && decoder.opcode() != "red"))
    decoder.unsupported();
  std::optional<Reduction> reduction;
  if (decoder.opcode() == "red") reduction = {Reduction::take_operation(decoder), type};
  note_write(decoder.program, {Space::cluster, size * count});
  decoder.emit_scalar([=, to = decoder.address(0), values = decoder.ins(1, type, count), barrier = decoder.address(2)](
                          Warp& warp, Mask lanes) {
    Block& block = warp.block;
    std::vector<Parcel> parcels;
    for_lanes(lanes, [&](u32 lane) {
      const Witness who = warp.witness(lane);
      const auto place = [&](Address address) {
        return block.locate(address.at(warp.registers, lane), Space::cluster, who);
      };
      Parcel parcel{who, place(to), place(barrier)};
      if (parcel.to.block != parcel.barrier.block)
        warp.stop(Problem::illegal, kLaneBit[lane], "writes to one block, and signals an mbarrier in another");
      parcel.to.block->shared.at(parcel.to.address, size * count, who);
      parcel.barrier.block->mbarriers.find(parcel.barrier.address, who);
      for (u32 part = 0; part < count; ++part) {
        const u64 value = warp.registers.get(values[part], lane);
        std::memcpy(&parcel.data[std::size_t{part} * size], &value, size);
      }
      parcels.push_back(parcel);
    });
    Clock seen;
    block.order.release(warp.index, seen);
    block.toil += parcels.size() * kToilOfAccess;
    block.background.add(std::nullopt, [=, &block, parcels = std::move(parcels)] {
      for (const Parcel& parcel : parcels) deliver(block, parcel, size * count, reduction, seen);
    });
  });
}

}  // namespace warpvet::sim::isa
