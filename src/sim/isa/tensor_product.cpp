// tcgen05.mma and tcgen05.commit. A warp's products end in order, and nothing is read or written until then.
#include "core/text.hpp"
#include "sim/isa/operands.hpp"

namespace warpvet::sim::isa {
namespace {

using core::cat;
using Area = TensorMemory::Area;

constexpr u32 kWordsAlongK = Factors::kWords;

struct Operands {
  bool is_tf32;
  bool a_is_shared;
  Address d;
  Address a_address;
  Slot a_descriptor, b_descriptor, instruction, accumulates;
  std::vector<Slot> disabled;
  u32 shift = 0;
};

struct Product {
  u32 rows, columns;
  Format accumulator, a_format;
  bool negates_a, negates_b, accumulates;
  float scale;
  std::optional<SharedOperand> a;
  SharedOperand b;
  u32 a_address, d_address;
  std::array<Mask, 4> disabled{};
  Issue issue;

  /// With 64 rows, it uses half of the lanes of each quarter.
  std::vector<Area> areas(u32 address, u32 width) const {
    std::vector<Area> bands;
    bands.reserve(rows / TensorMemory::kBand);
    for (u32 row = 0; row < rows; row += TensorMemory::kBand)
      bands.push_back({(address >> 16) + tensor_lane(row, rows), TensorMemory::kBand, address & 0xFFFF, width});
    return bands;
  }

  u32* row_at(TensorMemory& tensor, u32 address, u32 row) const {
    return &tensor.at((address >> 16) + tensor_lane(row, rows), address & 0xFFFF);
  }
};

const char* name_of(Format format) {
  return format == kF16 ? "f16" : format == kBF16 ? "bf16" : format == kTF32 ? "tf32" : "f32";
}

SharedOperand shared_operand(Warp& warp, u32 lane, Slot slot, bool is_mn_major, Format format, u32 rows) {
  const u64 descriptor = warp.registers.get(slot, lane);
  const auto matrix = SharedMatrix::from_blackwell(descriptor);
  if (!matrix && (descriptor >> 46 & 7) == 1 && (descriptor >> 49 & 15) != 0) {
    warp.block.reporter.unsupported(warp.op, "a matrix descriptor with a base offset or an absolute address");
  }
  if (!matrix || matrix->has_wide_pieces != (is_mn_major && format == kTF32))
    warp.stop(Problem::illegal, kLaneBit[lane], "uses the bad matrix descriptor " + hex(descriptor));
  return {*matrix, is_mn_major, format, 0, rows};
}

Product describe(const Operands& it, Warp& warp, u32 lane) {
  const Registers& registers = warp.registers;
  const u32 bits = registers.get32(it.instruction, lane);
  const auto field = [&](int first, int width = 1) { return bits >> first & ((1U << width) - 1); };
  Product product{.rows = field(24, 5) * 16, .columns = field(17, 6) * 8};
  const bool has_shape = (product.rows == 64 || (product.rows == 128 && product.columns % 16 == 0)) &&
                         product.columns != 0 && product.columns <= 256;
  const bool has_types = field(7, 3) == field(10, 3) && (it.is_tf32 ? field(7, 3) == 2 : field(7, 3) < 2) &&
                         (field(4, 2) == 1 || field(4, 6) == 0);
  if (!has_shape || !has_types || field(2) != 0 || (!it.a_is_shared && field(15) != 0))
    warp.stop(Problem::illegal, kLaneBit[lane], "uses the bad instruction descriptor " + hex(bits));
  product.accumulator = field(4, 2) == 1 ? kF32 : kF16;
  product.a_format = std::array{kF16, kBF16, kTF32}[field(7, 3)];
  product.negates_a = field(13) != 0;
  product.negates_b = field(14) != 0;
  product.accumulates = (registers.predicate(it.accumulates) & kLaneBit[lane]) != 0;
  product.scale = std::ldexp(1.0F, -static_cast<int>(it.shift));
  if (it.a_is_shared)
    product.a = shared_operand(warp, lane, it.a_descriptor, field(15) != 0, product.a_format, product.rows);
  if (!it.a_is_shared) product.a_address = it.a_address.shared(registers, lane);
  product.b = shared_operand(warp, lane, it.b_descriptor, field(16) != 0, product.a_format, product.columns);
  product.d_address = it.d.shared(registers, lane);
  for (std::size_t quarter = 0; quarter < it.disabled.size(); ++quarter)
    product.disabled[quarter] = registers.get32(it.disabled[quarter], lane);
  return product;
}

void record_forms(const Product& it, u32 instruction, Reporter& reporter) {
  // All that the names depend on. Spelling them out for every product would be slow.
  const u64 key = u64{instruction} | u64{it.a ? it.a->matrix.swizzle_width : 0} << 32 |
                  u64{it.b.matrix.swizzle_width} << 40 | u64{it.d_address >> 16 != 0} << 48 | u64{it.scale != 1} << 49 |
                  u64{it.disabled != std::array<Mask, 4>{}} << 50;
  if (!reporter.products_named.insert(key).second) return;
  std::set<std::string>& forms = reporter.forms;
  const std::string kind = it.a_format == kTF32 ? "tf32 " : "16-bit ";
  forms.insert(cat("tcgen05.mma m", it.rows, it.a ? " a from shared memory" : " a from tensor memory"));
  forms.insert(cat("tcgen05.mma ", name_of(it.a_format), " into ", name_of(it.accumulator)));
  if (it.a) forms.insert("tcgen05.mma a " + kind + it.a->form());
  forms.insert("tcgen05.mma b " + kind + it.b.form());
  if (it.negates_a) forms.insert("tcgen05.mma negated a");
  if (it.negates_b) forms.insert("tcgen05.mma negated b");
  if (it.d_address >> 16 != 0) forms.insert("tcgen05.mma in the upper lanes");
  if (it.scale != 1) forms.insert("tcgen05.mma scaled accumulator");
  if (it.disabled != std::array<Mask, 4>{}) forms.insert("tcgen05.mma disabled lanes");
}

Factors from_tensor_memory(const Product& it, TensorMemory& tensor) {
  Factors factors(it.a_format, it.rows);
  for (u32 row = 0; row < it.rows; ++row) {
    const u32* words = it.row_at(tensor, it.a_address, row);
    for (u32 word = 0; word < kWordsAlongK; ++word) factors.word(row, word) = words[word];
  }
  factors.decode(it.negates_a);
  return factors;
}

Factors left_factors(const Product& it, Block& block, const Accessor& who) {
  if (it.a) {
    it.a->note_read(block.shared, who);
    return it.a->values(block.shared, it.issue.who, it.negates_a);
  }
  for (const Area& area : it.areas(it.a_address, kWordsAlongK)) block.tensor.note_read(area, who);
  return from_tensor_memory(it, block.tensor);
}

using Eight [[gnu::vector_size(8 * sizeof(float)), gnu::aligned(1)]] = float;

/// Calls `visit` with eight cells at a time of a band's rows that are not disabled, and their sums.
template <class Visit>
void for_cells(const Product& it, TensorMemory& tensor, u32 first, Sums& sums, Visit visit) {
  vectorised([&] {
    const Visit own = visit;
    for (u32 row = 0, columns = it.columns; row < kWarpRows; ++row) {
      const u32 lane = (it.d_address >> 16) + tensor_lane(first + row, it.rows);
      if ((it.disabled[lane / kLanes] & kLaneBit[lane % kLanes]) != 0) continue;
      u32* cells = &tensor.at(lane, it.d_address & 0xFFFF);
      for (u32 column = 0; column < columns; column += 8) own(cells + column, &sums.at(row, column));
    }
  });
}

void accumulate_band(const Product& it, TensorMemory& tensor, const Factors& left, u32 first, const Factors& right) {
  Sums sums;
  const auto each = [&](auto visit) { for_cells(it, tensor, first, sums, visit); };
  const bool is_half = it.accumulator == kF16;
  if (!it.accumulates || it.disabled != std::array<Mask, 4>{}) sums.clear(it.columns);
  if (it.accumulates && is_half) {
    each([&](const u32* cells, float* to) {
      std::transform(cells, cells + 8, to, [&](u32 cell) { return from_f16(cell) * it.scale; });
    });
  } else if (it.accumulates) {
    each([scale = it.scale](const u32* cells, float* to) {
      *reinterpret_cast<Eight*>(to) = *reinterpret_cast<const Eight*>(cells) * scale;
    });
  }
  accumulate(left, first, right, sums, it.accumulator);
  if (is_half) return each([](u32* cells, const float* from) { std::transform(from, from + 8, cells, to_f16); });
  each([](u32* cells, const float* from) { *reinterpret_cast<Eight*>(cells) = *reinterpret_cast<const Eight*>(from); });
}

void multiply(const Product& it, Block& block, u32 agent) {
  const Accessor who = block.order.ending(it.issue, agent);
  const Factors left = left_factors(it, block, who);
  it.b.note_read(block.shared, who);
  const Factors right = it.b.values(block.shared, it.issue.who, it.negates_b);
  for (const Area& area : it.areas(it.d_address, it.columns)) {
    if (it.accumulates) block.tensor.note_read(area, who);
    block.tensor.note_write(area, who);
  }
  block.toil += toil_of(it.rows, right);
  for (u32 first = 0; first < it.rows; first += kWarpRows) accumulate_band(it, block.tensor, left, first, right);
}

u32 agent_of(const Warp& warp) { return warp.block.order.agent(Order::Stream::tensor_core, warp.index); }

void issue(const Operands& it, Warp& warp, u32 lane) {
  Block& block = warp.block;
  Product product = describe(it, warp, lane);
  std::vector<Area> areas = product.areas(product.d_address, product.columns);
  if (!product.a) std::ranges::copy(product.areas(product.a_address, kWordsAlongK), std::back_inserter(areas));
  Accessor issuer = block.order.accessor(warp.witness(lane));
  issuer.is_async = true;
  for (const Area& area : areas) {
    block.tensor.check_bounds(area, warp.witness(lane));
    block.tensor.check_fence(area, issuer, block.order.agent(Order::Stream::tensor_stores, warp.index));
  }
  record_forms(product, warp.registers.get32(it.instruction, lane), block.reporter);
  const u32 agent = agent_of(warp);
  product.issue = block.order.issue(warp.witness(lane), true);
  product.issue.seen.heard[agent] = UINT32_MAX;
  block.background.add(agent, [product, &block, agent] { multiply(product, block, agent); });
}

void commit(Decoder& decoder) {
  decoder.must_choose({"mbarrier::arrive::one"});
  decoder.must_choose({"b64"});
  decoder.space();
  decoder.emit_scalar([barrier = decoder.address(0)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    for_lanes(lanes, [&](u32 lane) {
      const u32 agent = agent_of(warp);
      const u32 address = barrier.shared(warp.registers, lane);
      block.mbarriers.find(address, warp.witness(lane));
      block.background.add(agent, [&block, agent, address, issue = block.order.issue(warp.witness(lane), false)] {
        // Triton leaves the last of two commits in a row unwaited, and the hardware makes both at once.
        if (!block.mbarriers.has(address)) {
          return block.reporter.add_once(Problem::missing_wait, Severity::departure, issue.who,
                                         "commits to an mbarrier that is invalidated before the arrival is waited for");
        }
        Clock& gathering = block.mbarriers.find(address, issue.who).gathering;
        gathering.join(issue.seen);
        block.order.publish(agent, gathering);
        block.mbarriers.arrive(address, 1, issue.who);
      });
    });
  });
}

}  // namespace

void tensor_product(Decoder& decoder) {
  decoder.must_choose({"cta_group::1"});
  if (decoder.take("commit")) return commit(decoder);
  decoder.take("mma");
  if (decoder.has("sp") || decoder.has("ws") || decoder.has("block_scale")) decoder.unsupported();
  Operands it{decoder.must_choose({"kind::f16", "kind::tf32"}) == 1,
              decoder.operand(1).kind != ptx::Operand::Kind::address, decoder.address(0)};
  if (it.a_is_shared) it.a_descriptor = decoder.in(1, kB64);
  if (!it.a_is_shared) it.a_address = decoder.address(1);
  it.b_descriptor = decoder.in(2, kB64);
  it.instruction = decoder.in(3);
  std::size_t next = 4;
  if (decoder.parts(next).size() > 1) it.disabled = decoder.ins(next++, kB32, 4);
  it.accumulates = decoder.in(next++, kPredicate);
  if (next < decoder.count()) it.shift = decoder.literal(next) & 15;
  decoder.emit_scalar([it](Warp& warp, Mask lanes) { for_lanes(lanes, [&](u32 lane) { issue(it, warp, lane); }); });
}

}  // namespace warpvet::sim::isa
