// Arithmetic in f16 and bf16, alone or in pairs.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

/// The sum, with its last bit set if it is inexact, so that rounding it again to fewer bits is rounding once.
double sum_to_odd(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  const auto bits = std::bit_cast<u64>(sum);
  if (!std::isfinite(sum) || error == 0 || bits % 2 == 1) return sum;
  return std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

}  // namespace

void half(Decoder& decoder) {
  const Type type = decoder.type();
  const Format format = type.format;
  const bool flushes = decoder.take("ftz");
  const bool saturates = decoder.take("sat");
  const bool is_relu = decoder.take("relu");
  decoder.ignore({"rn"});
  const auto emit = [&](std::size_t sources, auto function) {
    each_value(decoder, type, sources, [=](Sources x) {
      const auto value = [&](std::size_t at) {
        return at < sources ? format.decode(flushes ? format.flushed(x[at]) : x[at]) : 0;
      };
      const double exact = function(value(0), value(1), value(2));
      u64 result = flushes ? format.encode_flushing(exact) : format.encode(exact);
      if (is_relu && (result & format.sign()) != 0) result = 0;
      return saturates ? format.saturated(result) : result;
    });
  };
  // A product of two is exact in a double.
  const std::string& opcode = decoder.opcode();
  if (opcode == "add") return emit(2, [](double a, double b, double) { return sum_to_odd(a, b); });
  if (opcode == "sub") return emit(2, [](double a, double b, double) { return sum_to_odd(a, -b); });
  if (opcode == "mul") return emit(2, [](double a, double b, double) { return a * b; });
  if (opcode == "fma") return emit(3, [](double a, double b, double c) { return sum_to_odd(a * b, c); });
  if (opcode == "neg") return emit(1, [](double a, double, double) { return -a; });
  if (opcode == "abs") return emit(1, [](double a, double, double) { return std::abs(a); });
  decoder.unsupported();
}

}  // namespace warpvet::sim::isa
