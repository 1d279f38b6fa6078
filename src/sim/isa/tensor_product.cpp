// tcgen05.mma. In a pair, each block has half of the rows of A and of D, and half of the columns of B.
#include "core/text.hpp"
#include "sim/isa/product_descriptor.hpp"
#include "sim/isa/tensor_pipeline.hpp"

namespace warpvet::sim::isa {
namespace {

using core::cat;
using Area = TensorMemory::Area;

constexpr u32 kWordsAlongK = Factors::kWords;
constexpr u32 kRows = TensorMemory::kRows;

struct Operands {
  bool is_paired;
  ProductKind kind;
  bool a_is_shared;
  Address d;
  Address a_address, a_scales, b_scales;
  Slot a_descriptor, b_descriptor, instruction, accumulates;
  std::vector<Slot> disabled;
  u32 shift = 0;
  u32 scale_count = 0;  ///< For each row.
};

struct Product : ProductDescriptor {
  std::vector<Block*> blocks;
  bool accumulates;
  float scale;
  std::optional<SharedOperand> a;
  SharedOperand b;
  u32 a_address, d_address, a_scales, b_scales, scale_count;
  std::array<Mask, 8> disabled{};

  u32 own_rows() const { return rows / static_cast<u32>(blocks.size()); }
  bool has_disabled_lanes() const { return disabled != std::array<Mask, 8>{}; }
  /// A pair with 64 rows each keeps the second half of the columns in the upper lanes.
  bool is_folded() const { return blocks.size() == 2 && own_rows() == 64; }

  /// Where in tensor memory a row is multiplied with the columns that one block has.
  u32 lane_of(u32 address, u32 row, u32 half) const {
    return (address >> 16) + (is_folded() ? half * 64 + row : tensor_lane(row, own_rows()));
  }

  u32 d_column(u32 half) const { return (d_address & 0xFFFF) + (is_folded() ? 0 : half * b.rows); }

  /// A lone block with 64 rows uses half of the lanes of each quarter.
  std::vector<Area> areas(u32 address, u32 width) const {
    if (own_rows() == kRows || is_folded()) return {{address >> 16, kRows, address & 0xFFFF, width}};
    std::vector<Area> bands;
    bands.reserve(rows / TensorMemory::kBand);
    for (u32 row = 0; row < rows; row += TensorMemory::kBand)
      bands.push_back({lane_of(address, row, 0), TensorMemory::kBand, address & 0xFFFF, width});
    return bands;
  }

  std::vector<Area> results() const { return areas(d_address, is_folded() ? b.rows : columns); }

  /// All else that it reads in each block's tensor memory.
  std::vector<Area> sources() const {
    std::vector<Area> found = a ? std::vector<Area>() : areas(a_address, kWordsAlongK);
    if (scale_count == 0) return found;
    found.push_back({a_scales >> 16, kRows, a_scales & 0xFFFF, kRows / kLanes});
    found.push_back({b_scales >> 16, kRows, b_scales & 0xFFFF, (columns + kLanes - 1) / kLanes});
    return found;
  }
};

Product describe(const Operands& it, Warp& warp, u32 lane) {
  const Registers& registers = warp.registers;
  const u32 bits = registers.get32(it.instruction, lane);
  const auto descriptor = ProductDescriptor::from(bits, it.kind, it.is_paired);
  const auto fits_scales = [&](const ProductDescriptor& one) {
    return it.scale_count == 0 || ((one.a_scale_byte | one.b_scale_byte) % it.scale_count == 0 &&
                                   (!one.has_e4m3_scales || it.scale_count == 4));
  };
  if (!descriptor || (!it.a_is_shared && descriptor->a_is_mn_major) || !fits_scales(*descriptor))
    warp.stop(Problem::illegal, kLaneBit[lane], "uses the bad instruction descriptor " + hex(bits));
  Product product{*descriptor, blocks_of(warp, lane, it.is_paired)};
  Reporter& reporter = warp.block.reporter;
  if ((is_padded(product.a_type) && (product.a_is_mn_major || !it.a_is_shared)) ||
      (is_padded(product.b_type) && product.b_is_mn_major))
    reporter.unsupported(warp.op, "padded 4-bit or 6-bit factors that are MN-major or in tensor memory");
  if (it.scale_count != 0 && product.is_folded())
    reporter.unsupported(warp.op, "a block-scaled product of 128 rows in a pair");
  const auto operand = [&](Slot slot, bool is_mn_major, FactorType type, u32 count) {
    const SharedMatrix matrix = shared_matrix(warp, lane, slot, is_mn_major && type == FactorType::tf32);
    return SharedOperand{matrix, is_mn_major, type, 0, count / static_cast<u32>(product.blocks.size())};
  };
  product.accumulates = (registers.predicate(it.accumulates) & kLaneBit[lane]) != 0;
  product.scale = std::ldexp(1.0F, -static_cast<int>(it.shift));
  if (it.a_is_shared) product.a = operand(it.a_descriptor, product.a_is_mn_major, product.a_type, product.rows);
  if (!it.a_is_shared) product.a_address = it.a_address.tensor(registers, lane);
  product.b = operand(it.b_descriptor, product.b_is_mn_major, product.b_type, product.columns);
  product.d_address = it.d.tensor(registers, lane);
  product.scale_count = it.scale_count;
  if (it.scale_count != 0) {
    product.a_scales = it.a_scales.tensor(registers, lane);
    product.b_scales = it.b_scales.tensor(registers, lane);
  }
  for (std::size_t quarter = 0; quarter < it.disabled.size(); ++quarter)
    product.disabled[quarter] = registers.get32(it.disabled[quarter], lane);
  return product;
}

void record_forms(const Product& it, ProductKind kind, u32 instruction, Reporter& reporter) {
  // All that the names depend on. Spelling them out for every product would be slow.
  const u64 key = u64{instruction} | u64{it.a ? it.a->matrix.swizzle_width : 0} << 32 |
                  u64{it.b.matrix.swizzle_width} << 40 | u64{it.d_address >> 16 != 0} << 48 | u64{it.scale != 1} << 49 |
                  u64{it.has_disabled_lanes()} << 50 | static_cast<u64>(kind) << 51 | u64{it.scale_count} << 54 |
                  u64{it.blocks.size()} << 57;
  if (!reporter.products_named.insert(key).second) return;
  const auto add = [&](const auto&... parts) { reporter.forms.insert(cat("tcgen05.mma ", parts...)); };
  const auto layout = [](const SharedOperand& one) {
    return cat(one.type == FactorType::tf32 ? "tf32" : cat(traits_of(one.type).width, "-bit"), " ", one.form());
  };
  add("m", it.rows, it.blocks.size() == 2 ? " for a pair" : "",
      it.a ? " a from shared memory" : " a from tensor memory");
  for (const FactorType type : {it.a_type, it.b_type})
    add(traits_of(type).name, " into ", is_integer(type) ? "s32" : it.accumulator.format == kF16 ? "f16" : "f32");
  if (it.a) add("a ", layout(*it.a));
  add("b ", layout(it.b));
  if (it.scale_count != 0) add(it.scale_count, it.has_e4m3_scales ? " ue4m3" : " ue8m0", " scales a row");
  if (it.accumulator.saturates) add("saturated");
  if (it.negates_a) add("negated a");
  if (it.negates_b) add("negated b");
  if (it.d_address >> 16 != 0) add("in the upper lanes");
  if (it.scale != 1) add("scaled accumulator");
  if (it.has_disabled_lanes()) add("disabled lanes");
}

Factors from_tensor_memory(const Product& it, TensorMemory& tensor, u32 half) {
  Factors factors(it.a_type, it.own_rows());
  for (u32 row = 0; row < factors.rows; ++row) {
    const u32* words = &tensor.at(it.lane_of(it.a_address, row, half), it.a_address & 0xFFFF);
    for (u32 word = 0; word < kWordsAlongK; ++word) factors.word(row, word) = words[word];
  }
  factors.decode(it.negates_a);
  return factors;
}

/// Sixteen rows of one block's D, in the columns of B that one block has.
struct Band {
  TensorMemory& tensor;
  u32 side, half, first;
};

/// Each quarter of the lanes has its own copy of the scales, with 32 rows to a column.
Scales scales_of(const Product& it, const Band& band) {
  const auto word = [&](u32 address, u32 row, u32 byte) {
    return band.tensor.at(band.first / kLanes * kLanes + row % kLanes, (address & 0xFFFF) + row / kLanes) >> 8 * byte;
  };
  Scales scales{it.scale_count, it.has_e4m3_scales};
  for (u32 row = 0; row < kWarpRows; ++row) scales.of_a[row] = word(it.a_scales, band.first + row, it.a_scale_byte);
  for (u32 row = 0; row < it.b.rows; ++row)
    scales.of_b[row] = word(it.b_scales, band.half * it.b.rows + row, it.b_scale_byte);
  return scales;
}

using Eight [[gnu::vector_size(8 * sizeof(float)), gnu::aligned(1)]] = float;

/// Calls `visit` with eight cells at a time of a band's rows that are not disabled, and their sums.
template <class Visit>
void for_cells(const Product& it, const Band& band, Sums& sums, Visit visit) {
  vectorised([&] {
    const Visit own = visit;
    for (u32 row = 0, columns = it.b.rows; row < kWarpRows; ++row) {
      const u32 lane = it.lane_of(it.d_address, band.first + row, band.half);
      if ((it.disabled[(band.side * kRows + lane) / kLanes] & kLaneBit[lane % kLanes]) != 0) continue;
      u32* cells = &band.tensor.at(lane, it.d_column(band.half));
      for (u32 column = 0; column < columns; column += 8) own(cells + column, &sums.at(row, column));
    }
  });
}

void accumulate_band(const Product& it, const Band& band, const Factors& left, const Factors& right) {
  Sums sums;
  const auto each = [&](auto visit) { for_cells(it, band, sums, visit); };
  const bool is_half = it.accumulator.format == kF16;
  if (!it.accumulates || it.has_disabled_lanes()) sums.clear(right.rows);
  if (it.accumulates && is_half) {
    each([&](const u32* cells, float* to) {
      std::transform(cells, cells + 8, to, [&](u32 cell) { return from_f16(cell) * it.scale; });
    });
  } else if (it.accumulates) {
    // Even multiplying by one would change some integers.
    each([scale = it.scale](const u32* cells, float* to) {
      const Eight held = *reinterpret_cast<const Eight*>(cells);
      *reinterpret_cast<Eight*>(to) = scale == 1 ? held : held * scale;
    });
  }
  if (it.scale_count == 0) {
    accumulate(left, band.first, right, sums, it.accumulator);
  } else {
    const Scales scales = scales_of(it, band);
    accumulate(left, band.first, right, sums, it.accumulator, &scales);
  }
  if (is_half) return each([](u32* cells, const float* from) { std::transform(from, from + 8, cells, to_f16); });
  each([](u32* cells, const float* from) { *reinterpret_cast<Eight*>(cells) = *reinterpret_cast<const Eight*>(from); });
}

void note_accesses(const Product& it, Block& owner, const Accessor& who) {
  if (it.a) it.a->note_read(owner.shared, who);
  for (const Area& area : it.sources()) owner.tensor.note_read(area, who);
  it.b.note_read(owner.shared, who);
  for (const Area& area : it.results()) {
    if (it.accumulates) owner.tensor.note_read(area, who);
    owner.tensor.note_write(area, who);
  }
}

void multiply(const Product& it, Block& block, const Accessor& who) {
  const Witness issuer = who.stamp.witness();
  for (Block* owner : it.blocks) {
    block.visit(*owner, who);
    note_accesses(it, *owner, who);
  }
  for (u32 half = 0; half < it.blocks.size(); ++half) {
    const Factors right = it.b.values(it.blocks[half]->shared, issuer, it.negates_b);
    block.toil += toil_of(it.rows, right);
    for (u32 side = 0; side < it.blocks.size(); ++side) {
      Block& owner = *it.blocks[side];
      const Factors left =
          it.a ? it.a->values(owner.shared, issuer, it.negates_a) : from_tensor_memory(it, owner.tensor, half);
      for (u32 first = 0; first < left.rows; first += kWarpRows)
        accumulate_band(it, {owner.tensor, side, half, first}, left, right);
    }
  }
}

void issue(const Operands& it, Warp& warp, u32 lane) {
  Product product = describe(it, warp, lane);
  for (Block* owner : product.blocks) {
    for (const Area& area : product.results()) check_area(warp, lane, *owner, area);
    for (const Area& area : product.sources()) check_area(warp, lane, *owner, area);
  }
  record_forms(product, it.kind, warp.registers.get32(it.instruction, lane), warp.block.reporter);
  enqueue(warp, lane,
          [product = std::move(product), &block = warp.block](const Accessor& who) { multiply(product, block, who); });
}

u32 take_scale_count(Decoder& decoder, ProductKind kind) {
  decoder.must_choose({"block_scale"});
  const u32 in_thirty_twos = kind == ProductKind::mxf8f6f4 ? 1 : 2;
  const std::array<u32, 6> counts = {in_thirty_twos, in_thirty_twos, 4, 1, 2, 4};
  const u32 count =
      counts[decoder.choose({"block32", "block16", "scale_vec::1X", "scale_vec::2X", "scale_vec::4X"}) + 1];
  if (count != in_thirty_twos && (count != 4 || kind != ProductKind::mxf4nvf4))
    decoder.malformed("has a size of block that its kind lacks");
  return count;
}

}  // namespace

void tensor_product(Decoder& decoder) {
  decoder.take("mma");
  if (decoder.has("sp") || decoder.has("ws")) decoder.unsupported();
  // The collector only saves reading A again.
  decoder.ignore({"collector::a::fill", "collector::a::use", "collector::a::lastuse", "collector::a::discard"});
  const int kind = decoder.must_choose(
      {"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  Operands it{take_pairing(decoder), static_cast<ProductKind>(kind),
              decoder.operand(1).kind != ptx::Operand::Kind::address, decoder.address(0)};
  if (it.a_is_shared) it.a_descriptor = decoder.in(1, kB64);
  if (!it.a_is_shared) it.a_address = decoder.address(1);
  it.b_descriptor = decoder.in(2, kB64);
  it.instruction = decoder.in(3);
  std::size_t next = 4;
  if (it.kind >= ProductKind::mxf8f6f4) {
    it.scale_count = take_scale_count(decoder, it.kind);
    it.a_scales = decoder.address(next++);
    it.b_scales = decoder.address(next++);
  }
  if (decoder.parts(next).size() > 1) it.disabled = decoder.ins(next++, kB32, it.is_paired ? 8 : 4);
  it.accumulates = decoder.in(next++, kPredicate);
  if (next < decoder.count()) it.shift = decoder.literal(next) & 15;
  decoder.emit_scalar([it](Warp& warp, Mask lanes) { for_lanes(lanes, [&](u32 lane) { issue(it, warp, lane); }); });
}

}  // namespace warpvet::sim::isa
