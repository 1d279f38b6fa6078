// cp.async. The source is read at once, and shared memory is written only when the copy is waited for.
#include "sim/isa/access.hpp"

namespace warpvet::sim::isa {
namespace {

u32 copy_agent(Warp& warp) { return warp.block.order.agent(Order::Stream::copies, warp.index); }

/// A size that is known when compiling makes each copy one move.
template <class Use>
void with_size(u32 bytes, Use use) {
  vectorised([&] {
    bytes == kPiece ? use(std::integral_constant<u32, kPiece>())
    : bytes == 4    ? use(std::integral_constant<u32, 4>())
                    : use(bytes);
  });
}

struct Copy {
  Issue issue;
  Lanes<u64> targets;
  Lanes<Piece> data{};
};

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
  decoder.emit_scalar([=, to = decoder.address(0), from = decoder.address(1)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    const Registers& registers = warp.registers;
    Copy copy{.targets = addresses_of(registers, to)};
    const Lanes<u64> sources = addresses_of(registers, from);
    const Mask reading = lanes & ~registers.predicate(ignored);
    const Mask whole = reading & lanes_where([&](u32 lane) { return registers.get32(present, lane) == bytes; });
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
    for_lanes(lanes,
              [&](u32 lane) { block.shared.at(static_cast<u32>(copy.targets[lane]), bytes, warp.witness(lane)); });
    block.toil += 3 * kToilOfAccess;
    copy.issue = block.order.issue(warp.witness(0), false);
    if (warp.copies.size() == kMostPending) warp.copies.finish(kAllLanes, warp.copies.issued(), copy_agent(warp));
    warp.copies.add(lanes, [&block, bytes, copy](Mask ending, u32 agent) {
      Accessor who = block.order.ending(copy.issue, agent);
      with_size(bytes, [&](auto size) {
        for_lanes(ending, [&](u32 lane) {
          who.stamp.thread = copy.issue.who.thread + lane;
          block.shared.write(who, static_cast<u32>(copy.targets[lane]), size,
                             copy.data[0].data() + std::size_t{lane} * size);
        });
      });
      ++block.changes;
    });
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
      Mbarrier& found = block.mbarriers.find(static_cast<u32>(addresses[lane]), warp.witness(lane));
      if (counts) found.expect_arrival();
    });
    const u32 agent = copy_agent(warp);
    block.background.add(agent, [=, &warp, &block, issued = warp.copies.issued(), first = warp.witness(0)] {
      warp.copies.finish(lanes, issued, agent);
      for_lanes(lanes, [&](u32 lane) {
        const Witness who{first.block, first.thread + lane, first.op};
        block.order.publish(agent, block.mbarriers.find(static_cast<u32>(addresses[lane]), who).gathering);
        block.mbarriers.arrive(static_cast<u32>(addresses[lane]), 1, who);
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
