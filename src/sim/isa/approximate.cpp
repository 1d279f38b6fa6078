// The approximate instructions. They are within the ISA's bounds, and nearer the truth than the hardware's.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

/// The library's does not vectorise, and every softmax spends its time here.
float power_of_two(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float bounded = x < -160 ? -160 : x > 130 ? 130 : x;
  const float shifted = bounded + kRounder;
  const s32 whole = std::bit_cast<s32>(shifted) - std::bit_cast<s32>(kRounder);
  const double y = static_cast<double>(bounded - (shifted - kRounder)) * 0.6931471805599453;
  const double series =
      1 +
      y * (1 + y * (1. / 2 + y * (1. / 6 + y * (1. / 24 + y * (1. / 120 +
                                                               y * (1. / 720 + y * (1. / 5040 + y * (1. / 40320))))))));
  // In two steps, since the whole scale may be out of a float's range.
  const auto scale = [](s32 exponent) { return std::bit_cast<float>(static_cast<u32>(exponent + 127) << 23); };
  return static_cast<float>(series) * scale(whole / 2) * scale(whole - whole / 2);
}

template <class Function>
void unary(Decoder& decoder, Type type, bool flushes, Function function) {
  if (type.format == kF32 && type.count == 1) {
    return lanewise<float, float>(decoder, [=](float a) {
      const float result = function(flushes ? flushed(a) : a);
      return canonical(flushes ? flushed(result) : result);
    });
  }
  if (type.format.bits() != 16) decoder.unsupported();
  each_value(decoder, type, 1, [=, format = type.format](Sources x) {
    const u64 result =
        format.encode(function(static_cast<float>(format.decode(flushes ? format.flushed(x[0]) : x[0]))));
    return flushes ? format.flushed(result) : result;
  });
}

void wide_reciprocal(Decoder& decoder, Type type, bool flushes) {
  if (decoder.opcode() != "rcp" && decoder.opcode() != "rsqrt") decoder.unsupported();
  slowly(decoder, type, {type}, [flushes, takes_root = decoder.opcode() == "rsqrt"](Sources x) {
    // The flushing forms read and write only the upper half.
    constexpr u64 kUpper = ~u64{0} << 32;
    const auto a = std::bit_cast<double>(flushes ? kF64.flushed(x[0] & kUpper) : x[0]);
    const double result = 1 / (takes_root ? std::sqrt(a) : a);
    if (!flushes) return std::bit_cast<u64>(result);
    return (std::isnan(result) ? kF64.nan() : kF64.flushed(std::bit_cast<u64>(result))) & kUpper;
  });
}

}  // namespace

void approximate(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  const Type type = decoder.type();
  const bool is_full = decoder.must_choose({"approx", "full"}) == 1;
  const bool flushes = decoder.take("ftz");
  if (type.format == kF64) return wide_reciprocal(decoder, type, flushes);
  if (opcode == "ex2") return unary(decoder, type, flushes, [](float a) { return power_of_two(a); });
  if (opcode == "lg2") return unary(decoder, type, flushes, [](float a) { return std::log2(a); });
  if (opcode == "rcp") return unary(decoder, type, flushes, [](float a) { return 1 / a; });
  if (opcode == "sqrt") return unary(decoder, type, flushes, [](float a) { return std::sqrt(a); });
  if (opcode == "rsqrt")
    return unary(decoder, type, flushes, [](float a) { return static_cast<float>(1 / std::sqrt(double{a})); });
  if (opcode == "sin") return unary(decoder, type, flushes, [](float a) { return std::sin(a); });
  if (opcode == "cos") return unary(decoder, type, flushes, [](float a) { return std::cos(a); });
  if (opcode == "tanh") return unary(decoder, type, flushes, [](float a) { return std::tanh(a); });
  lanewise<float, float, float>(decoder, [=](float a, float b) {
    // The quick form multiplies by a reciprocal, which underflows for the largest divisors.
    const float divisor = !is_full && std::abs(b) > 0x1p126F ? b * 0x1p100F : b;
    const float quotient = flushes ? flushed(a) / flushed(divisor) : a / divisor;
    const bool is_tiny = flushes && std::abs(a) * 0x1p64F / std::abs(flushed(divisor)) < 0x1p-62F;
    return canonical(is_tiny ? std::copysign(0.0F, quotient) : quotient);
  });
}

}  // namespace warpvet::sim::isa
