// cp.async. The source is read at once, and shared memory is written only when the copy is waited for.
#include "sim/isa/access.hpp"

namespace warpvet::sim::isa {
namespace {

u32 copy_agent(Warp& warp) { return warp.block.order.agent(Order::Stream::copies, warp.index); }

/// It is kept small, as one is made for every instruction.
struct Copy {
  void operator()(Mask ending, u32 agent) const {
    Accessor ender = block->order.ending(who, seen, agent);
    if (bytes == kPiece) {
      for_lanes(ending, [&](u32 lane) {
        block->shared.write_piece(ender, who.thread + lane, targets[lane], data[lane].data());
      });
    } else {
      // A size that is known when compiling makes each copy one move.
      const auto write = [&](auto size) {
        for_lanes(ending, [&](u32 lane) {
          ender.stamp.thread = who.thread + lane;
          block->shared.write(ender, targets[lane], size, data[0].data() + std::size_t{lane} * size);
        });
      };
      vectorised(
          [&] { bytes == 4 ? write(std::integral_constant<u32, 4>()) : write(std::integral_constant<u32, 8>()); });
    }
    ++block->changes;
  }

  Block* block;
  u32 bytes;
  Witness who;
  Clock seen;
  Lanes<u32> targets;
  Lanes<Piece> data;
};

void check_targets(const Warp& warp, Mask lanes, const Lanes<u32>& targets, u32 bytes) {
  const SharedMemory& shared = warp.block.shared;
  if (lanes != kAllLanes || !shared.has_all(targets, bytes))
    for_lanes(lanes, [&](u32 lane) { shared.at(targets[lane], bytes, warp.witness(lane)); });
}

void start(Decoder& decoder) {
  if (decoder.space() != Space::shared || decoder.space() != Space::global) decoder.unsupported();
  const std::size_t operands = decoder.count() - (decoder.has("L2::cache_hint") ? 1 : 0);
  ignore_cache_hints(decoder);
  const auto bytes = static_cast<u32>(decoder.literal(2));
  if (bytes != 4 && bytes != 8 && bytes != 16) decoder.malformed("copies 4, 8 or 16 bytes");
  note_write(decoder.program, {Space::shared, bytes});
  const bool has_predicate = operands > 3 && decoder.is_predicate(3);
  const Slot present = operands > 3 && !has_predicate ? decoder.in(3) : decoder.constant(bytes);
  const Slot ignored = has_predicate ? decoder.in(3, kPredicate) : decoder.constant(0, kPredicate);
  decoder.emit([=, to = decoder.address(0), from = decoder.address(1)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    const Registers& registers = warp.registers;
    Copy copy{&block, bytes, warp.witness(0)};
    std::ranges::transform(addresses_of(registers, to), copy.targets.begin(),
                           [&](u64 address) { return block.own(address); });
    const Lanes<u64> sources = addresses_of(registers, from);
    const Mask reading = lanes & ~registers.predicate(ignored);
    const Mask whole =
        reading & lanes_where([&, row = registers.row<u32>(present)](u32 lane) { return row[lane] == bytes; });
    std::byte* data = copy.data[0].data();
    read(warp, {Space::global, bytes}, whole, sources, data);
    for_lanes(reading & ~whole, [&](u32 lane) {
      const u32 count = registers.get32(present, lane);
      if (count > bytes) warp.stop(Problem::illegal, kLaneBit[lane], "copies from more bytes than it copies to");
      if (count == 0) return;
      GlobalPort port = block.global();
      port.read(block.order.accessor(warp.witness(lane)),
                port.find(sources[lane], count, bytes, warp.witness(lane), false), count,
                data + std::size_t{lane} * bytes);
    });
    check_targets(warp, lanes, copy.targets, bytes);
    block.toil += 3 * kToilOfAccess;
    block.order.release(warp.index, copy.seen);
    if (warp.copies.size() == kMostPending) warp.copies.finish(kAllLanes, warp.copies.issued(), copy_agent(warp));
    warp.copies.add(lanes, copy);
  });
}

void arrive_when_done(Decoder& decoder) {
  decoder.must_choose({"arrive"});
  decoder.must_choose({"b64"});
  decoder.space();
  decoder.emit_scalar([counts = !decoder.take("noinc"), barrier = decoder.address(0)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    const Lanes<u64> addresses = addresses_of(warp.registers, barrier);
    for_lanes(lanes, [&](u32 lane) {
      Mbarrier& found = block.mbarriers.find(block.own(addresses[lane]), warp.witness(lane));
      if (counts) found.expect_arrival();
    });
    const u32 agent = copy_agent(warp);
    block.background.add(agent, [=, &warp, &block, issued = warp.copies.issued(), first = warp.witness(0)] {
      warp.copies.finish(lanes, issued, agent);
      for_lanes(lanes, [&](u32 lane) {
        const Witness who{first.block, first.thread + lane, first.op};
        block.order.publish(agent, block.mbarriers.find(block.own(addresses[lane]), who).gathering);
        block.mbarriers.arrive(block.own(addresses[lane]), 1, who);
      });
    });
  });
}

}  // namespace

void async_copy(Decoder& decoder) {
  decoder.must_choose({"async"});
  if (decoder.take("mbarrier")) return arrive_when_done(decoder);
  const int kind = decoder.choose({"commit_group", "wait_all", "wait_group"});
  if (kind < 0) return start(decoder);
  decoder.emit_scalar([kind, kept = static_cast<u32>(kind == 2 ? decoder.literal(0) : 0)](Warp& warp, Mask lanes) {
    if (kind != 2) warp.copies.commit(lanes);
    if (kind == 0) return;
    warp.copies.wait(lanes, kept, warp.index);
    // Some may have ended already, for an mbarrier.
    warp.block.order.hear(warp.index, copy_agent(warp));
  });
}

}  // namespace warpvet::sim::isa
