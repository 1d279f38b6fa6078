// Shuffles, votes and the like, in which the lanes named by a mask wait for each other.
#include "sim/isa/lanewise.hpp"
#include "sim/isa/reduction.hpp"

namespace warpvet::sim::isa {
namespace {

void shuffle(Decoder& decoder) {
  enum Mode : std::int8_t { up, down, butterfly, index };
  const int mode = decoder.must_choose({"up", "down", "bfly", "idx"});
  decoder.must_choose({"b32"});
  decoder.emit(
      [mode, to = decoder.out_pair(0, kB32), a = decoder.in(1), b = decoder.in(2), c = decoder.in(3)](Warp& warp,
                                                                                                      Mask lanes) {
        Registers& registers = warp.registers;
        const auto amounts = registers.row<s32>(b);
        const auto limits = registers.row<s32>(c);
        Lanes<s32> sources;
        const auto find = [&](auto source_of) {
          return lanes_where([&](u32 lane) {
            const auto own = static_cast<s32>(lane);
            const s32 segment = limits[lane] >> 8 & 31;
            const s32 last = (own & segment) | (limits[lane] & 31 & ~segment);
            const s32 source = source_of(own, amounts[lane] & 31, segment);
            const bool is_valid = mode == up ? source >= last : source <= last;
            sources[lane] = is_valid ? source : own;
            return is_valid;
          });
        };
        const Mask valid =
            mode == butterfly ? find([](s32 own, s32 amount, s32) { return own ^ amount; })
            : mode == index
                ? find([](s32 own, s32 amount, s32 segment) { return (own & segment) | (amount & ~segment); })
            : mode == down ? find([](s32 own, s32 amount, s32) { return own + amount; })
                           : find([](s32 own, s32 amount, s32) { return own - amount; });
        // What an absent lane gives is undefined, and must not depend on how rows are shared.
        const bool is_meeting = warp.meeting.lanes != 0;
        const Mask present = is_meeting ? warp.meeting.lanes : lanes;
        const Row<u32> values = is_meeting ? Row<u32>{warp.meeting.offers.data()} : registers.row<u32>(a);
        registers.set<u32>(to.first, lanes, [&](u32 lane) {
          return values[static_cast<u32>(sources[lane])] & (0 - (present >> sources[lane] & 1));
        });
        registers.set_predicate(to.second, lanes, valid);
      },
      Flow::collective, decoder.in(4));
  decoder.program.sites.back().offer = decoder.in(1);
}

/// Calls `each` for every lane, with the lanes that take part with it.
template <class Each>
void emit_among(Decoder& decoder, Slot members, Each each) {
  decoder.emit_scalar(
      [=](Warp& warp, Mask lanes) {
        const Mask present = lanes | warp.meeting.lanes;
        each(warp, lanes, [&](u32 lane) { return (warp.registers.get32(members, lane) & present) | kLaneBit[lane]; });
      },
      Flow::collective, members);
}

void vote(Decoder& decoder) {
  const int mode = decoder.must_choose({"all", "any", "uni", "ballot"});
  const Type type = decoder.type();
  if (type.width != (mode == 3 ? 32U : 1U)) decoder.unsupported();
  emit_among(decoder, decoder.in(2),
             [=, to = decoder.out(0, type), from = decoder.in(1, kPredicate)](Warp& warp, Mask lanes, auto peers) {
               Registers& registers = warp.registers;
               const Mask ayes = warp.meeting.lanes == 0
                                     ? registers.predicate(from)
                                     : lanes_where([&](u32 lane) { return warp.meeting.offers[lane] != 0; });
               if (mode == 3) return registers.set<u32>(to, lanes, [&](u32 lane) { return ayes & peers(lane); });
               registers.set<bool>(to, lanes, [&](u32 lane) {
                 const bool all = (peers(lane) & ~ayes) == 0;
                 const bool any = (peers(lane) & ayes) != 0;
                 return mode == 0 ? all : mode == 1 ? any : all || !any;
               });
             });
  decoder.program.sites.back().offer = decoder.in(1, kPredicate);
  decoder.program.sites.back().offers_predicate = true;
}

void match(Decoder& decoder) {
  const bool wants_all = decoder.must_choose({"all", "any"}) == 0;
  const Type type = decoder.type();
  if (type.width < 32) decoder.unsupported();
  emit_among(decoder, decoder.in(2),
             [=, to = decoder.out_pair(0, kB32), from = decoder.in(1, type)](Warp& warp, Mask lanes, auto peers) {
               Registers& registers = warp.registers;
               Lanes<Mask> alike;
               const Mask unanimous = lanes_where([&](u32 lane) {
                 alike[lane] = peers(lane) & lanes_where([&](u32 other) {
                                 return registers.get(from, other) == registers.get(from, lane);
                               });
                 return alike[lane] == peers(lane);
               });
               registers.set<u32>(to.first, lanes, [&](u32 lane) {
                 return wants_all && (unanimous & kLaneBit[lane]) == 0 ? 0 : alike[lane];
               });
               registers.set_predicate(to.second, lanes, unanimous);
             });
}

void reduce(Decoder& decoder) {
  const Reduction combine{Reduction::take_operation(decoder), decoder.type()};
  const u32 kept = decoder.take("abs") ? 0x7FFFFFFF : ~0U;
  const bool passes_nan = decoder.take("NaN");
  if (combine.type.width != 32) decoder.unsupported();
  const Slot members = decoder.in(2);
  decoder.emit_scalar(
      [=, to = decoder.out(0), from = decoder.in(1, combine.type)](Warp& warp, Mask lanes) {
        Registers& registers = warp.registers;
        const Mask nans = combine.type.is_real()
                              ? lanes & lanes_where([&](u32 lane) { return kF32.is_nan(registers.get(from, lane)); })
                              : 0;
        const bool gives_nan = passes_nan || (warp.block.launch.trace_nan && keeps_nan(warp, nans));
        for (Mask left = lanes; left != 0;) {
          const Mask peers = (registers.get32(members, first_lane(left)) & left) | kLaneBit[first_lane(left)];
          u64 total = registers.get32(from, first_lane(peers)) & kept;
          for_lanes(peers & (peers - 1), [&](u32 lane) { total = combine(total, registers.get32(from, lane) & kept); });
          if (gives_nan && (nans & peers) != 0) total = kF32.nan();
          registers.set<u32>(to, peers, [&](u32) { return static_cast<u32>(total); });
          left &= ~peers;
        }
      },
      Flow::collective, members);
}

}  // namespace

void warp_wide(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  if (opcode == "activemask") {
    decoder.must_choose({"b32"});
    return decoder.emit_scalar([to = decoder.out(0)](Warp& warp, Mask lanes) {
      warp.registers.set<u32>(to, lanes, [=](u32) { return lanes; });
    });
  }
  decoder.must_choose({"sync"});
  if (opcode == "shfl") return shuffle(decoder);
  if (opcode == "vote") return vote(decoder);
  if (opcode == "match") return match(decoder);
  if (opcode == "redux") return reduce(decoder);
  emit_among(decoder, decoder.in(1), [to = decoder.out_pair(0, kB32)](Warp& warp, Mask lanes, auto peers) {
    Registers& registers = warp.registers;
    const Mask leaders = lanes_where([&](u32 lane) { return first_lane(peers(lane)) == lane; });
    registers.set<u32>(to.first, lanes, [&](u32 lane) { return first_lane(peers(lane)); });
    registers.set_predicate(to.second, lanes, leaders);
  });
}

}  // namespace warpvet::sim::isa
