// Barriers and fences.
#include "sim/block.hpp"
#include "sim/isa/families.hpp"

namespace warpvet::sim::isa {
namespace {

/// Memory here is always coherent, so a fence only leaves a trace for the checks.
void fence(Decoder& decoder) {
  if (!decoder.has("proxy") && !decoder.has("cta") && !decoder.has("cluster") && !decoder.has("acquire")) {
    decoder.emit_scalar([](Warp& warp, Mask) { warp.block.fence(); });
  }
  decoder.ignore({"sc", "acq_rel", "acquire", "release", "cta", "cluster", "gpu", "gl", "sys", "mbarrier_init", "proxy",
                  "alias", "tensormap::generic", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  if (!decoder.take("async")) return;
  decoder.space();
  decoder.emit_scalar([](Warp& warp, Mask) { warp.block.order.fence_proxy(warp.index); });
}

void cluster_barrier(Decoder& decoder) {
  decoder.ignore({"aligned", "release", "relaxed", "acquire"});
  if (decoder.must_choose({"arrive", "wait"}) == 0)
    return decoder.emit_scalar([](Warp& warp, Mask lanes) { warp.block.cluster.arrive(warp, lanes); });
  decoder.emit_scalar([](Warp& warp, Mask lanes) { warp.block.cluster.wait(warp, lanes); }, Flow::pausing);
  decoder.emit_scalar([](Warp& warp, Mask lanes) { warp.block.cluster.pass(warp, lanes); });
}

void give_tally(Decoder& decoder) {
  const int operation = decoder.must_choose({"popc", "and", "or"});
  const Type type = decoder.type();
  if (type.width != (operation == 0 ? 32U : 1U)) decoder.unsupported();
  decoder.emit_scalar([operation, to = decoder.out(0, type)](Warp& warp, Mask lanes) {
    const Barriers::Tally tally = warp.block.barriers.tally(warp.index);
    if (operation == 0) return warp.registers.set<u32>(to, lanes, [&](u32) { return tally.ayes; });
    warp.registers.set_predicate(to, lanes,
                                 (operation == 1 ? tally.ayes == tally.threads : tally.ayes != 0) ? kAllLanes : 0);
  });
}

}  // namespace

void barrier(Decoder& decoder) {
  if (decoder.opcode() == "fence" || decoder.opcode() == "membar") return fence(decoder);
  if (decoder.take("cluster")) return cluster_barrier(decoder);
  decoder.ignore({"cta", "aligned"});
  enum Kind : std::int8_t { sync, arrive, reduce };
  const int kind = decoder.must_choose({"sync", "arrive", "red"});
  if (decoder.take("warp")) {
    return decoder.emit_scalar(
        [members = decoder.in(0)](Warp& warp, Mask lanes) {
          if (lanes == warp.live) return warp.block.order.hear(warp.index, warp.index);
          Mask named = 0;
          for_lanes(lanes, [&](u32 lane) { named |= warp.registers.get32(members, lane); });
          warp.wait(Strand::State::warp_barrier, named);
        },
        Flow::pausing);
  }
  const std::size_t first = kind == reduce ? 1 : 0;
  const Slot id = decoder.in(first);
  const Slot threads = decoder.count() > 2 * first + 1 ? decoder.in(first + 1) : decoder.constant(0);
  if (kind == arrive) {
    return decoder.emit_scalar(
        [=](Warp& warp, Mask lanes) {
          warp.block.barriers.arrive(warp, warp.registers.get32(id, first_lane(lanes)),
                                     warp.registers.get32(threads, first_lane(lanes)));
        },
        Flow::collective, decoder.constant(kAllLanes));
  }
  const Slot vote = kind == reduce ? decoder.in(decoder.count() - 1, kPredicate) : decoder.constant(0, kPredicate);
  decoder.emit_scalar(
      [=](Warp& warp, Mask lanes) {
        const Registers& registers = warp.registers;
        const Barriers::Tally votes{static_cast<u32>(std::popcount(lanes)),
                                    static_cast<u32>(std::popcount(lanes & registers.predicate(vote)))};
        warp.block.barriers.wait(warp, registers.get32(id, first_lane(lanes)),
                                 registers.get32(threads, first_lane(lanes)), votes);
      },
      Flow::pausing);
  if (kind == reduce) give_tally(decoder);
}

}  // namespace warpvet::sim::isa
