#include "sim/isa/product_descriptor.hpp"

namespace warpvet::sim::isa {
namespace {

std::optional<FactorType> type_of(ProductKind kind, u32 code) {
  using Types = std::array<std::optional<FactorType>, 8>;
  switch (kind) {
    case ProductKind::f16:
      return Types{FactorType::f16, FactorType::bf16}[code];
    case ProductKind::tf32:
      return Types{std::nullopt, std::nullopt, FactorType::tf32}[code];
    case ProductKind::i8:
      return Types{FactorType::u8, FactorType::s8}[code];
    case ProductKind::f8f6f4:
    case ProductKind::mxf8f6f4:
      return Types{FactorType::e4m3, FactorType::e5m2, std::nullopt,
                   FactorType::e2m3, FactorType::e3m2, FactorType::e2m1}[code];
    default:
      return Types{std::nullopt, FactorType::e2m1x2}[code];
  }
}

bool has_legal_shape(const ProductDescriptor& it, ProductKind kind, bool is_paired) {
  const u32 blocks = is_paired ? 2 : 1;
  const bool may_be_short = kind < ProductKind::mxf8f6f4 || is_paired;
  const bool needs_sixteens =
      (it.b_is_mn_major && is_narrow(it.b_type)) || (kind == ProductKind::i8 && (is_paired || it.columns > 32));
  return (it.rows == 128 * blocks || (it.rows == 64 * blocks && may_be_short)) && it.columns != 0 &&
         it.columns <= 256 && it.columns % (blocks * (needs_sixteens ? 16 : 8)) == 0;
}

}  // namespace

std::optional<ProductDescriptor> ProductDescriptor::from(u32 bits, ProductKind kind, bool is_paired) {
  const auto field = [&](int first, int width = 1) { return bits >> first & ((1U << width) - 1); };
  const auto a_type = type_of(kind, field(7, 3));
  const auto b_type = type_of(kind, field(10, 3));
  if (!a_type || !b_type || field(2) != 0 || (!is_narrow(*a_type) && a_type != b_type)) return std::nullopt;
  ProductDescriptor it{.rows = field(24, 5) * 16,
                       .columns = field(17, 6) * 8,
                       .a_type = *a_type,
                       .b_type = *b_type,
                       .negates_a = field(13) != 0,
                       .negates_b = field(14) != 0,
                       .a_is_mn_major = field(15) != 0,
                       .b_is_mn_major = field(16) != 0};
  const u32 middle = field(4, 2);
  bool is_legal = true;
  if (kind >= ProductKind::mxf8f6f4) {
    it.a_scale_byte = field(29, 2);
    it.b_scale_byte = middle;
    it.has_e4m3_scales = field(23) == 0;
    is_legal = (!it.has_e4m3_scales || kind == ProductKind::mxf4nvf4) &&
               (kind == ProductKind::mxf8f6f4 || (field(15, 2) == 0 && field(31) == 0));
  } else if (kind == ProductKind::i8) {
    it.accumulator.saturates = field(3) != 0;
    is_legal = middle == 2 && field(13, 2) == 0;
  } else {
    it.accumulator.format = middle == 0 ? kF16 : kF32;
    is_legal = middle == 1 || (middle == 0 && (it.a_type == FactorType::f16 || kind == ProductKind::f8f6f4));
  }
  return is_legal && has_legal_shape(it, kind, is_paired) ? std::optional(it) : std::nullopt;
}

}  // namespace warpvet::sim::isa
