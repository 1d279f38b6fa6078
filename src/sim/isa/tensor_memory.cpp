// tcgen05's allocation, loads, stores, waits and fences.
#include "core/text.hpp"
#include "sim/isa/access.hpp"
#include "sim/layouts.hpp"

namespace warpvet::sim::isa {
namespace {

using Area = TensorMemory::Area;

u32 store_agent(const Warp& warp) { return warp.block.order.agent(Order::Stream::tensor_stores, warp.index); }

struct Transfer {
  TensorShape shape;
  u32 spread;  ///< Two if each register holds the low halves of two columns.
  u32 split = 0;
  u32 columns = 0;
  Address address;
  std::vector<Slot> slots;
  std::vector<Lanes<Cell>> cells;
  std::string form;

  /// One area, or two for the shape with halves.
  std::vector<Area> areas(Warp& warp) const {
    u32 start = address.tensor(warp.registers, 0);
    // Kernels that run on a B200 number the lanes of a pair's second block on from those of the first.
    if ((start >> 16) / TensorMemory::kRows == 1 && warp.block.rank % 2 == 1) {
      warp.block.reporter.add_once(Problem::tensor_memory, Severity::departure, warp.witness(0),
                                   "names a lane of tensor memory past 127, which stands for the one 128 lower");
      start -= TensorMemory::kRows << 16;
    }
    std::vector<Area> found{
        {start >> 16, shape == TensorShape::s32x32b ? kLanes : TensorMemory::kBand, start & 0xFFFF, columns}};
    if (shape == TensorShape::s16x32bx2)
      found.push_back({found[0].lane, found[0].lanes, found[0].column + split, columns});
    const u32 own = warp.index % 4 * kLanes;
    if (found[0].lane < own || found[0].lane + found[0].lanes > own + kLanes) {
      warp.stop(Problem::tensor_memory, kAllLanes,
                core::cat("accesses lane ", found[0].lane, " of tensor memory, where its warp has lanes ", own, " to ",
                          own + kLanes - 1));
    }
    for (const Area& area : found) {
      warp.block.tensor.check_bounds(area, warp.witness(0));
      warp.block.tensor.check_fence(area, warp.block.order.accessor(warp.witness(0)), store_agent(warp));
    }
    warp.block.reporter.forms.insert(form);
    return found;
  }
};

Transfer decode_transfer(Decoder& decoder, bool loads) {
  constexpr std::array<std::string_view, 5> kShapes = {"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"};
  const int shape = decoder.must_choose({kShapes[0], kShapes[1], kShapes[2], kShapes[3], kShapes[4]});
  Transfer it{static_cast<TensorShape>(shape), decoder.take(loads ? "pack::16b" : "unpack::16b") ? 2U : 1U};
  const u64 words = u64{decoder.numbers("x")[0]} * (it.shape == TensorShape::s16x128b   ? 2
                                                    : it.shape == TensorShape::s16x256b ? 4
                                                                                        : 1);
  decoder.must_choose({"b32"});
  if (decoder.has("red")) decoder.unsupported();
  const bool has_halves = it.shape == TensorShape::s16x32bx2;
  if (has_halves) it.split = static_cast<u32>(decoder.literal(loads ? 2 : 1) & 0xFFFF);
  it.address = decoder.address(loads ? 1 : 0);
  it.slots = loads ? decoder.outs(0, kB32, words) : decoder.ins(has_halves ? 2 : 1, kB32, words);
  it.cells.resize(words);
  for (u32 at = 0; at < words * kLanes; ++at) {
    const Cell cell = tensor_fragment(it.shape, at % kLanes, at / kLanes);
    it.columns = std::max(it.columns, (cell.column + 1) * it.spread);
    it.cells[at / kLanes][at % kLanes] = {cell.row, cell.column * it.spread + (at % kLanes >= 16 ? it.split : 0)};
  }
  it.form = core::cat("tcgen05.", loads ? "ld " : "st ", kShapes[shape], it.spread == 2 ? " packed" : "");
  return it;
}

void load(const Transfer& it, Warp& warp) {
  Block& block = warp.block;
  const std::vector<Area> areas = it.areas(warp);
  for (std::size_t word = 0; word < it.slots.size(); ++word) {
    warp.registers.set<u32>(it.slots[word], kAllLanes, [&](u32 lane) {
      const u32* from =
          &block.tensor.at(areas[0].lane + it.cells[word][lane].row, areas[0].column + it.cells[word][lane].column);
      return it.spread == 1 ? from[0] : (from[0] & 0xFFFF) | from[1] << 16;
    });
  }
  warp.in_flight.issue_load(warp,
                            [&block, areas, agent = warp.index, issue = block.order.issue(warp.witness(0), false)] {
                              for (const Area& area : areas)
                                block.tensor.note_read(area, block.order.ending(issue, agent));
                            });
}

void store(const Transfer& it, Warp& warp) {
  Block& block = warp.block;
  std::vector<u32> words;
  for (const Slot slot : it.slots)
    words.insert(words.end(), warp.registers.row<u32>(slot).words, warp.registers.row<u32>(slot).words + kLanes);
  // The store cannot pass the warp's own loads, or its earlier stores.
  warp.in_flight.finish_loads();
  Groups& stores = block.tensor_stores[warp.index];
  if (stores.size() == kMostPending) stores.finish(kAllLanes, stores.issued(), warp.index);
  const std::vector<Area> areas = it.areas(warp);
  Issue issue = block.order.issue(warp.witness(0), false);
  const u32 agent = store_agent(warp);
  issue.seen.heard[agent] = UINT32_MAX;
  stores.add(kAllLanes, [&it, &block, areas, issue, agent, words = std::move(words)](Mask, u32) {
    for (const Area& area : areas) block.tensor.note_write(area, block.order.ending(issue, agent));
    for (std::size_t at = 0; at < words.size(); ++at) {
      const Cell cell = it.cells[at / kLanes][at % kLanes];
      u32* to = &block.tensor.at(areas[0].lane + cell.row, areas[0].column + cell.column);
      to[0] = it.spread == 1 ? words[at] : words[at] & 0xFFFF;
      if (it.spread == 2) to[1] = words[at] >> 16;
    }
    ++block.changes;
  });
}

void allocate(Decoder& decoder) {
  decoder.space();
  note_write(decoder.program, {Space::shared, 4});
  decoder.emit_scalar(
      [to = decoder.address(0), size = decoder.in(1)](Warp& warp, Mask) {
        const std::optional<u32> address = warp.block.tensor.allocate(warp.registers.get32(size, 0), warp.witness(0));
        if (!address) return warp.retry();
        write(warp, {Space::shared, 4}, 1, addresses_of(warp.registers, to),
              reinterpret_cast<const std::byte*>(&*address));
        warp.block.order.hear(warp.index, warp.index);
      },
      Flow::pausing);
}

/// The two blocks of a pair allocate and free together, so the first to do so waits for the other.
void meet_partner(Decoder& decoder) {
  decoder.emit_scalar([](Warp& warp, Mask) {
    ++warp.block.tensor.pair_steps;
    ++warp.block.changes;
  });
  decoder.emit_scalar(
      [](Warp& warp, Mask) {
        if (warp.block.partner(warp.witness(0)).tensor.pair_steps < warp.block.tensor.pair_steps) warp.retry();
      },
      Flow::pausing);
}

void release(Decoder& decoder) {
  decoder.emit_scalar([address = decoder.in(0), size = decoder.in(1)](Warp& warp, Mask) {
    Block& block = warp.block;
    block.tensor.free(warp.registers.get32(address, 0), warp.registers.get32(size, 0),
                      block.order.accessor(warp.witness(0)));
    ++block.changes;
  });
}

}  // namespace

void tensor_memory(Decoder& decoder) {
  enum Kind : std::int8_t { before, after, alloc, dealloc, relinquish, ld, st, wait_ld, wait_st };
  const int kind = decoder.must_choose({"fence::before_thread_sync", "fence::after_thread_sync", "alloc", "dealloc",
                                        "relinquish_alloc_permit", "ld", "st", "wait::ld", "wait::st"});
  if (kind == before) return;
  if (kind == after)
    return decoder.emit_scalar(
        [](Warp& warp, Mask) { warp.block.tensor.fence(warp.index, warp.block.order.clock(warp.index)); });
  decoder.ignore({"sync", "aligned", "cta_group::1"});
  decoder.require_whole_warp(Problem::tensor_memory);
  if (kind == ld)
    return decoder.emit_scalar([it = decode_transfer(decoder, true)](Warp& warp, Mask) { load(it, warp); });
  if (kind == st)
    return decoder.emit_scalar([it = decode_transfer(decoder, false)](Warp& warp, Mask) { store(it, warp); });
  decoder.ignore({"b32"});
  const bool is_paired = decoder.take("cta_group::2");
  if (kind == relinquish) return decoder.emit_scalar([](Warp& warp, Mask) { warp.block.tensor.relinquish(); });
  if (kind == wait_ld) return decoder.emit_scalar([](Warp& warp, Mask) { warp.in_flight.finish_loads(); });
  if (kind == wait_st)
    return decoder.emit_scalar([](Warp& warp, Mask) {
      warp.block.tensor_stores[warp.index].finish(kAllLanes, UINT64_MAX, warp.index);
      warp.block.order.hear(warp.index, store_agent(warp));
    });
  kind == alloc ? allocate(decoder) : release(decoder);
  if (is_paired) meet_partner(decoder);
}

}  // namespace warpvet::sim::isa
