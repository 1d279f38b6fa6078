#include "sim/isa/reduction.hpp"

#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

using enum Reduction::Operation;

u64 combine_reals(const Reduction& it, u64 old, u64 value) {
  const Format format = it.type.format;
  const auto kept = [&](u64 bits) { return it.is_global && format == kF32 ? format.flushed(bits) : bits; };
  const double a = format.decode(kept(old));
  const double b = format.decode(kept(value));
  if (it.is_global && format == kF64 && (std::isnan(a) || std::isnan(b))) return std::isnan(b) ? value : old;
  // A double has over twice the bits of the narrower formats, so rounding twice does no harm.
  if (it.operation == add) return format == kF64 ? std::bit_cast<u64>(a + b) : kept(format.encode(a + b));
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(a) ? old : !std::isnan(b) ? value : format.nan();
  return (a < b || (a == b && std::signbit(a))) == (it.operation == min) ? old : value;
}

}  // namespace

Reduction::Operation Reduction::take_operation(Decoder& decoder) {
  return static_cast<Operation>(
      decoder.must_choose({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
}

void Reduction::combine(std::byte* values, const std::byte* old, u32 bytes) const {
  const u32 size = type.width / 8;
  for (u32 done = 0; done < bytes; done += size) {
    std::array<u64, 2> both{};
    std::memcpy(both.data(), old + done, size);
    std::memcpy(&both[1], values + done, size);
    const u64 result = (*this)(both[0], both[1]);
    std::memcpy(values + done, &result, size);
  }
}

u64 Reduction::operator()(u64 old, u64 value, u64 third) const {
  if (type.is_real() && operation <= max) {
    const u32 width = type.width / type.count;
    u64 result = 0;
    for (u32 shift = 0; shift < type.width; shift += width) {
      result |= combine_reals(*this, low_bits(old >> shift, width), low_bits(value >> shift, width)) << shift;
    }
    return result;
  }
  old = extended(old, type.width, type.is_signed());
  value = extended(value, type.width, type.is_signed());
  const bool is_less = type.is_signed() ? static_cast<s64>(old) < static_cast<s64>(value) : old < value;
  switch (operation) {
    case add:
      return old + value;
    case min:
      return is_less ? old : value;
    case max:
      return is_less ? value : old;
    case bit_and:
      return old & value;
    case bit_or:
      return old | value;
    case bit_xor:
      return old ^ value;
    case increment:
      return is_less ? old + 1 : 0;
    case decrement:
      return old == 0 || old > value ? value : old - 1;
    case exchange:
      return value;
    case swap:
      break;
  }
  return old == value ? third : old;
}

}  // namespace warpvet::sim::isa
