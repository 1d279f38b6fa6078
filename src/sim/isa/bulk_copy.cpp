// cp.async.bulk and cp.reduce.async.bulk, with and without a tensor map. Nothing moves until the copy ends.
#include "core/text.hpp"
#include "sim/isa/access.hpp"
#include "sim/isa/reduction.hpp"
#include "sim/layouts.hpp"
#include "sim/tensor_map.hpp"

namespace warpvet::sim::isa {
namespace {

using Element = TensorMap::Element;

/// Sixteen bytes of shared memory, of which those from `first` up to `last` lie inside the tensor.
struct Part {
  u32 shared;
  u64 global;
  u32 first = 0;
  u32 last = kPiece;
};

struct Plan {
  std::vector<Part> parts;
  Piece fill{};
  Type type;
  bool rounds_to_tf32 = false;
  u32 bytes_in_piece = kPiece;
};

Type type_of(const TensorMap& map) {
  const auto element = static_cast<Element>(map.element);
  const u32 width = std::max(map.element_bits(), 8U);
  if (element < Element::f16 || element >= Element::b4)
    return {element == Element::s32 || element == Element::s64 ? Type::Kind::integer : Type::Kind::natural, width};
  return {Type::Kind::real, width, 1,
          element == Element::f16    ? kF16
          : element == Element::bf16 ? kBF16
          : width == 64              ? kF64
                                     : kF32};
}

TensorMap read_map(Warp& warp, u32 lane, u64 address, std::size_t rank) {
  TensorMap map;
  const Witness who = warp.witness(lane);
  GlobalPort port = warp.block.global();
  const auto [region, offset] = port.find(address, sizeof map, 64, who, false);
  for (u32 done = 0; done < sizeof map; done += kPiece) {
    port.read(warp.block.order.accessor(who), {region, offset + done}, kPiece,
              reinterpret_cast<std::byte*>(&map) + done);
  }
  const std::string flaw = map.last_dimension + 1 != rank ? "its rank is not the instruction's" : map.flaw();
  if (!flaw.empty()) warp.stop(Problem::illegal, kLaneBit[lane], "uses a bad tensor map: " + flaw);
  if (map.interleave != 0 || map.swizzle_atom != 0 ||
      std::ranges::any_of(std::span(map.steps).first(rank), [](u32 step) { return step != 1; })) {
    warp.block.reporter.unsupported(warp.op, "a tensor map with interleaving, element strides or a wide swizzle");
  }
  if (map.element_bits() == 6) warp.block.reporter.unsupported(warp.op, "a tensor map of 6-bit elements");
  return map;
}

Plan plan_box(const TensorMap& map, const std::vector<s64>& corner, u32 shared) {
  const auto element = static_cast<Element>(map.element);
  const u32 step = map.bytes_in_piece();
  Plan plan{.type = type_of(map),
            .rounds_to_tf32 = element == Element::tf32 || element == Element::tf32_ftz,
            .bytes_in_piece = step};
  // The hardware's NaN is this pattern, whatever the type.
  if (map.fills_nan != 0) plan.fill = std::bit_cast<Piece>(std::array<u64, 2>{0x7FF77FF77FF77FF7, 0x7FF77FF77FF77FF7});
  const s64 bits = map.element_bits();
  const u32 row_bytes = map.box[0] * map.element_bits() / 8 / step * kPiece;
  const u32 pitch = map.swizzle == 0 ? row_bytes : kPiece << map.swizzle;
  u32 rows = 1;
  for (u32 axis = 1; axis < corner.size(); ++axis) rows *= map.box[axis];
  for (u32 row = 0; row < rows; ++row) {
    u64 start = map.address;
    bool is_inside = true;
    for (u32 axis = 1, rest = row; axis < corner.size(); rest /= map.box[axis++]) {
      const auto index = static_cast<u64>(corner[axis] + rest % map.box[axis]);
      is_inside = is_inside && index < map.sizes[axis];
      start += index * map.strides[axis - 1];
    }
    for (u32 done = 0; done < row_bytes; done += kPiece) {
      const s64 along = corner[0] * bits / 8 + done / kPiece * step;
      const auto within = [&](s64 edge) {
        return is_inside ? static_cast<u32>(std::clamp<s64>(edge - along, 0, step)) : 0;
      };
      plan.parts.push_back({swizzled(shared + row * pitch + done, kPiece << map.swizzle),
                            start + static_cast<u64>(along), within(0), within(map.sizes[0] * bits / 8)});
    }
  }
  return plan;
}

void round_to_tf32(Piece& piece) {
  auto words = std::bit_cast<std::array<u32, 4>>(piece);
  for (u32& word : words) word = static_cast<u32>(kTF32.encode(kF32.decode(word))) << 13;
  piece = std::bit_cast<Piece>(words);
}

/// A block that a load fills, and the mbarrier that it then signals.
struct Delivery {
  Block* block;
  SharedPlace barrier;
};

void finish_load(Block& block, const Plan& plan, const Issue& issue, const std::vector<Delivery>& deliveries) {
  for (const auto& [target, barrier] : deliveries) {
    const Accessor who = block.order.ending(issue, block.order.agent(Order::Stream::mbarrier, barrier.address));
    GlobalPort port = block.global();
    for (const Part& part : plan.parts) {
      Piece piece = plan.fill;
      if (const u32 count = part.last - part.first; part.first < part.last) {
        port.read(who, port.find(part.global + part.first, count, 1, issue.who, false), count, &piece[part.first]);
      }
      if (plan.rounds_to_tf32) round_to_tf32(piece);
      target->shared.write_piece(who, issue.who.thread, part.shared, piece.data());
    }
    block.visit(*target, who);
    block.complete_bytes(barrier, who, issue.who, std::ssize(plan.parts) * plan.bytes_in_piece);
  }
}

void finish_store(Block& block, const Plan& plan, const Issue& issue, std::optional<Reduction::Operation> operation) {
  const u32 warp = issue.who.thread / kLanes;
  const Accessor reader = block.order.ending(issue, block.order.agent(Order::Stream::bulk_reads, warp));
  const Accessor writer =
      block.order.ending(issue, block.order.agent(Order::Stream::bulk_writes, warp), operation.has_value());
  GlobalPort port = block.global();
  for (const Part& part : plan.parts) {
    if (part.first >= part.last) continue;
    // The hardware stores whole pieces, even past the end of a row.
    const u32 count = kPiece - part.first;
    const std::byte* from = block.shared.read(reader, part.shared, kPiece) + part.first;
    const GlobalPort::Place place = port.find(part.global + part.first, count, 1, issue.who, true);
    Piece total;
    if (operation) {
      Piece old;
      port.read(writer, place, count, old.data());
      std::copy_n(from, count, total.begin());
      Reduction{*operation, plan.type}.combine(total.data(), old.data(), count);
    }
    port.write(writer, place, count, operation ? total.data() : from);
  }
  ++block.changes;
}

using Planner = std::function<Plan(Warp& warp, u32 lane)>;

Planner plan_tensor(Decoder& decoder, bool loads) {
  const auto rank = static_cast<std::size_t>(decoder.must_choose({"1d", "2d", "3d", "4d", "5d"})) + 1;
  decoder.ignore({"tile"});
  const Address map_address = decoder.address(loads ? 1 : 0);
  const std::vector<ptx::Operand>& parts = decoder.operand(loads ? 1 : 0).parts;
  if (parts.size() != 2 || parts[1].parts.size() != rank)
    decoder.malformed("needs a tensor map and one coordinate for each dimension");
  std::vector<Slot> coordinates;
  for (const ptx::Operand& part : parts[1].parts) coordinates.push_back(decoder.in(part, kB32));
  return [=, shared = decoder.address(loads ? 0 : 1)](Warp& warp, u32 lane) {
    const TensorMap map = read_map(warp, lane, map_address.at(warp.registers, lane), rank);
    std::vector<s64> corner;
    corner.reserve(coordinates.size());
    for (const Slot slot : coordinates) corner.push_back(static_cast<s32>(warp.registers.get32(slot, lane)));
    const u32 start = warp.block.own(shared.at(warp.registers, lane));
    if (start % 128 != 0)
      warp.stop(
          Problem::misaligned, kLaneBit[lane],
          core::cat("copies a box at byte ", start - kSharedBase, " of shared memory, which is not a multiple of 128"));
    if (!loads && map.bytes_in_piece() != kPiece)
      warp.stop(Problem::illegal, kLaneBit[lane], "stores through a tensor map of padded elements");
    if (corner[0] * map.element_bits() / 4 % (2 * kPiece) != 0)
      warp.stop(Problem::misaligned, kLaneBit[lane],
                core::cat("copies a box from column ", corner[0], ", which is not at a multiple of 16 bytes"));
    warp.block.reporter.forms.insert(core::cat("cp.async.bulk.tensor ", loads ? "load" : "store", " swizzle-",
                                               map.swizzle == 0 ? 0 : kPiece << map.swizzle,
                                               map.bytes_in_piece() != kPiece ? " padded" : ""));
    return plan_box(map, corner, start);
  };
}

u32 run_length(const Warp& warp, u32 lane, Slot size) {
  const u32 bytes = warp.registers.get32(size, lane);
  if (bytes % kPiece != 0 || bytes > kMostSharedBytes)
    warp.stop(Problem::illegal, kLaneBit[lane],
              core::cat("copies ", bytes, " bytes, which is not a multiple of 16 that fits shared memory"));
  return bytes;
}

Planner plan_run(Decoder& decoder, bool loads, Type type) {
  return [=, shared = decoder.address(loads ? 0 : 1), global = decoder.address(loads ? 1 : 0), size = decoder.in(2)](
             Warp& warp, u32 lane) {
    const u32 bytes = run_length(warp, lane, size);
    const u64 start = global.at(warp.registers, lane);
    if (bytes != 0) warp.block.global().find(start, bytes, kPiece, warp.witness(lane), !loads);
    Plan plan{.type = type};
    for (u32 done = 0; done < bytes; done += kPiece)
      plan.parts.push_back({warp.block.own(shared.at(warp.registers, lane)) + done, start + done});
    return plan;
  };
}

/// Where a load goes.
struct Route {
  Space space;
  Address to, barrier;
  std::optional<Slot> ranks;  ///< Of a multicast.
  bool is_paired = false;     ///< It may signal the other block of a pair.

  std::vector<Delivery> deliveries(Warp& warp, u32 lane) const {
    Block& block = warp.block;
    const Witness who = warp.witness(lane);
    const SharedPlace signal = block.locate(barrier.at(warp.registers, lane), is_paired ? Space::cluster : space, who);
    std::vector<Delivery> found;
    if (ranks) {
      for (Block* target : block.peers(warp.registers.get32(*ranks, lane) & 0xFFFF, who)) {
        const bool is_crossed = is_paired && (target->rank ^ signal.block->rank) % 2 != 0;
        found.push_back({target, {is_crossed ? &target->partner(who) : target, signal.address}});
      }
    } else {
      Block* target = block.locate(to.at(warp.registers, lane), space, who).block;
      if (target != signal.block && !(is_paired && &target->partner(who) == signal.block))
        warp.stop(Problem::illegal, kLaneBit[lane], "copies to one block, and signals an mbarrier in another");
      found.push_back({target, signal});
    }
    for (const Delivery& one : found) one.barrier.block->mbarriers.find(one.barrier.address, who);
    return found;
  }
};

void emit_load(Decoder& decoder, const Planner& planner, const Route& route) {
  decoder.emit_scalar([=](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    for_lanes(lanes, [&](u32 lane) {
      Plan plan = planner(warp, lane);
      if (route.ranks) block.reporter.forms.insert("cp.async.bulk multicast");
      if (route.is_paired) block.reporter.forms.insert("cp.async.bulk for a pair");
      block.background.add(
          std::nullopt, [&block, plan = std::move(plan), issue = block.order.issue(warp.witness(lane), true),
                         deliveries = route.deliveries(warp, lane)] { finish_load(block, plan, issue, deliveries); });
    });
  });
}

void emit_store(Decoder& decoder, const Planner& planner, std::optional<Reduction::Operation> operation) {
  decoder.emit_scalar([=](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    for_lanes(lanes, [&](u32 lane) {
      Plan plan = planner(warp, lane);
      const Issue issue = block.order.issue(warp.witness(lane), true);
      if (warp.bulk_copies.size() == kMostPending)
        warp.bulk_copies.finish(kAllLanes, warp.bulk_copies.issued(), warp.index);
      warp.bulk_copies.add(kLaneBit[lane], [=, &block, plan = std::move(plan)](Mask, u32) {
        finish_store(block, plan, issue, operation);
      });
    });
  });
}

/// From the block's shared memory to a peer's.
void emit_transfer(Decoder& decoder, const Route& route, std::optional<Reduction> reduction) {
  decoder.emit_scalar([=, source = decoder.address(1), size = decoder.in(2)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    for_lanes(lanes, [&](u32 lane) {
      const u32 from = block.own(source.at(warp.registers, lane));
      const u32 to = block.own(route.to.at(warp.registers, lane));
      block.background.add(std::nullopt, [=, &block, bytes = run_length(warp, lane, size),
                                          delivery = route.deliveries(warp, lane).front(),
                                          issue = block.order.issue(warp.witness(lane), true)] {
        const u32 agent = block.order.agent(Order::Stream::mbarrier, delivery.barrier.address);
        const Accessor reader = block.order.ending(issue, agent);
        Accessor writer = block.order.ending(issue, agent, reduction.has_value());
        writer.fenced = nullptr;
        SharedMemory& target = delivery.block->shared;
        for (u32 done = 0; done < bytes; done += kPiece) {
          auto piece = read_as<Piece>(block.shared.read(reader, from + done, kPiece));
          if (reduction) reduction->combine(piece.data(), target.read(writer, to + done, kPiece), kPiece);
          target.write(writer, to + done, kPiece, piece.data());
        }
        block.visitors.note(reader);
        block.complete_bytes(delivery.barrier, writer, issue.who, bytes);
      });
    });
  });
}

void start(Decoder& decoder) {
  const auto operation = decoder.take("reduce") ? std::optional(Reduction::take_operation(decoder)) : std::nullopt;
  const Space to = decoder.space();
  const Space from = decoder.space();
  const bool signals = decoder.must_choose({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0;
  const bool has_map = decoder.take("tensor");
  const bool loads = signals && (to == Space::shared || to == Space::cluster) && from == Space::global && !operation;
  const bool stores = !signals && to == Space::global && from == Space::shared;
  const bool transfers = signals && to == Space::cluster && from == Space::shared && !has_map;
  if (!loads && !stores && !transfers) decoder.unsupported();
  if (decoder.has("im2col") || decoder.has("tile::gather4") || decoder.has("tile::scatter4")) decoder.unsupported();
  decoder.ignore({"L2::cache_hint", "noftz", "cta_group::1"});
  const Type type = operation && !has_map ? decoder.type() : kB32;
  if (type.width < 16) decoder.unsupported();
  note_write(decoder.program, {to, kPiece, operation.has_value()});
  const auto planner = [&] { return has_map ? plan_tensor(decoder, loads) : plan_run(decoder, loads, type); };
  if (stores) return emit_store(decoder, planner(), operation);
  const std::size_t barrier = has_map ? 2 : 3;
  Route route{to, decoder.address(0), decoder.address(barrier)};
  if (transfers)
    return emit_transfer(decoder, route, operation ? std::optional(Reduction{*operation, type}) : std::nullopt);
  if (decoder.take("multicast::cluster")) route.ranks = decoder.in(barrier + 1);
  route.is_paired = decoder.take("cta_group::2");
  emit_load(decoder, planner(), route);
}

}  // namespace

void bulk_copy(Decoder& decoder) {
  decoder.must_choose({"async"});
  decoder.take("bulk");
  if (decoder.take("prefetch"))
    return decoder.ignore({"tensor", "1d", "2d", "3d", "4d", "5d", "L2", "global", "tile", "L2::cache_hint"});
  if (decoder.take("commit_group"))
    return decoder.emit_scalar([](Warp& warp, Mask lanes) { warp.bulk_copies.commit(lanes); });
  if (!decoder.take("wait_group")) return start(decoder);
  decoder.emit_scalar(
      [kept = static_cast<u32>(decoder.literal(0)), only_reads = decoder.take("read")](Warp& warp, Mask lanes) {
        Order& order = warp.block.order;
        warp.bulk_copies.wait(lanes, kept, warp.index);
        order.hear(warp.index, order.agent(Order::Stream::bulk_reads, warp.index));
        if (!only_reads) order.hear(warp.index, order.agent(Order::Stream::bulk_writes, warp.index));
      });
}

}  // namespace warpvet::sim::isa
