// mbarrier. The state that an arrival gives back holds the parity of its phase, and its pending count above.
#include "sim/isa/access.hpp"
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

/// Calls `each` with the warp, the block that has the barrier, its address there, and the lane.
template <class Each>
void emit_each(Decoder& decoder, Space space, std::size_t operand, Each each) {
  decoder.emit_scalar([space, each, address = decoder.address(operand)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    for_lanes(lanes, [&](u32 lane) {
      const SharedPlace place = block.locate(address.at(warp.registers, lane), space, warp.witness(lane));
      block.visit(*place.block, block.order.accessor(warp.witness(lane)));
      each(warp, *place.block, place.address, lane);
    });
  });
}

void arrive(Decoder& decoder, Space space, bool drops) {
  const bool expects = decoder.take("expect_tx");
  decoder.ignore({"noComplete"});
  const Slot amount = decoder.count() > 2 ? decoder.in(2) : decoder.constant(1);
  emit_each(decoder, space, 1, [=, state = decoder.out(0, kB64)](Warp& warp, Block& block, u32 address, u32 lane) {
    const u32 count = warp.registers.get32(amount, lane);
    Mbarrier& barrier = block.mbarriers.find(address, warp.witness(lane));
    warp.registers.put(state, lane, barrier.phase() % 2 | static_cast<u64>(barrier.pending()) << 32);
    warp.block.release_to(block, barrier.gathering, [&](Clock& into) { warp.block.order.release(warp.index, into); });
    if (expects) block.mbarriers.expect_bytes(address, count, warp.witness(lane));
    block.mbarriers.arrive(address, expects ? 1 : count, warp.witness(lane), drops);
  });
}

void test(Decoder& decoder) {
  const Slot phase = decoder.take("parity") ? decoder.in(2) : decoder.in(2, kB64);
  decoder.emit(
      [phase, to = decoder.out(0, kPredicate), address = decoder.address(1)](Warp& warp, Mask lanes) {
        Registers& registers = warp.registers;
        const Lanes<u64> addresses = addresses_of(registers, address);
        const Lanes<u64> phases = addresses_of(registers, {phase});
        Mask passed = 0;
        for (Mask left = lanes; left != 0;) {
          const u32 first = first_lane(left);
          const Mask alike = left & lanes_where([&](u32 lane) {
                               return ((addresses[lane] ^ addresses[first]) | (phases[lane] ^ phases[first])) == 0;
                             });
          const Mbarrier& barrier = warp.block.mbarriers.find(warp.block.own(addresses[first]), warp.witness(first));
          if (barrier.phase() % 2 != phases[first] % 2) {
            warp.block.order.acquire(warp.index, barrier.completed);
            passed |= alike;
          }
          left &= ~alike;
        }
        registers.set_predicate(to, lanes, passed);
        if (passed != lanes) warp.poll();
      },
      Flow::pausing);
}

}  // namespace

void mbarrier(Decoder& decoder) {
  if (decoder.take("pending_count"))
    return slowly(decoder, kB32, {decoder.type()}, [](Sources x) { return x[0] >> 32; });
  enum Kind : std::int8_t { init, inval, arrival, drop, try_wait, test_wait, expect, complete };
  const int kind = decoder.must_choose(
      {"init", "inval", "arrive", "arrive_drop", "try_wait", "test_wait", "expect_tx", "complete_tx"});
  const Space space = decoder.space();
  take_strength(decoder);
  decoder.must_choose({"b64"});
  if (kind == arrival || kind == drop) return arrive(decoder, space, kind == drop);
  if (kind == try_wait || kind == test_wait) return test(decoder);
  if (kind == inval)
    return emit_each(decoder, Space::shared, 0,
                     [](Warp&, Block& block, u32 address, u32) { block.mbarriers.invalidate(address); });
  emit_each(decoder, kind == init ? Space::shared : space, 0,
            [kind, amount = decoder.in(1)](Warp& warp, Block& block, u32 address, u32 lane) {
              const u32 count = warp.registers.get32(amount, lane);
              if (kind == init) return block.mbarriers.initialise(address, count, warp.witness(lane));
              block.mbarriers.expect_bytes(address, kind == expect ? s64{count} : -s64{count}, warp.witness(lane));
            });
}

}  // namespace warpvet::sim::isa
