// Exactly rounded arithmetic in f32 and f64. The host's does the rounding; the NaNs are the GPU's.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

template <class T, std::size_t>
using Repeat = T;

struct Options {
  Rounding rounding;
  bool flushes;
  bool saturates;
};

double quiet(double value) { return std::bit_cast<double>(std::bit_cast<u64>(value) | u64{1} << 51); }

/// An f64 NaN keeps its payload. With several, which one wins is the compiler's choice, as it may swap operands.
template <class... Rest>
double propagate(double result, double first, Rest... rest) {
  if constexpr (sizeof...(rest) != 0) result = propagate(result, rest...);
  return std::isnan(first) ? quiet(first) : result;
}

float saturated(float value) { return value > 0 ? std::min(value, 1.0F) : 0; }

template <class Function, std::size_t... kAt>
void emit_arithmetic(Decoder& decoder, Type type, Options options, Function function, std::index_sequence<kAt...>) {
  if (type.format == kF64) {
    return decoder.emit([=, operands = Lanewise<double, Repeat<double, kAt>...>(decoder)](Warp& warp, Mask lanes) {
      const RoundingScope scope(options.rounding);
      operands.apply(warp.registers, lanes, [&](auto... x) { return propagate(function(x...), x...); });
    });
  }
  const auto general = [=](auto... x) {
    const float result = function((options.flushes ? flushed(x) : x)...);
    // A result is tiny if it would round below the least normal were there no limit to the exponent.
    const bool is_tiny =
        options.flushes && std::abs(static_cast<float>(function(double{flushed(x)}...) * 0x1p64)) < 0x1p-62F;
    const float kept = is_tiny ? std::copysign(0.0F, result) : result;
    return options.saturates ? saturated(kept) : canonical(kept);
  };
  if (type.count == 2) {
    return decoder.emit([=, operands = Lanewise<u64, Repeat<u64, kAt>...>(decoder)](Warp& warp, Mask lanes) {
      const RoundingScope scope(options.rounding);
      operands.apply(warp.registers, lanes, [general](auto... x) {
        const auto part = [&](int shift) {
          return u64{std::bit_cast<u32>(general(std::bit_cast<float>(static_cast<u32>(x >> shift))...))} << shift;
        };
        return part(0) | part(32);
      });
    });
  }
  if (options.rounding == Rounding::nearest && !options.flushes && !options.saturates) {
    return lanewise<float, Repeat<float, kAt>...>(decoder, [=](auto... x) { return canonical(function(x...)); });
  }
  decoder.emit([=, operands = Lanewise<float, Repeat<float, kAt>...>(decoder)](Warp& warp, Mask lanes) {
    const RoundingScope scope(options.rounding);
    operands.apply(warp.registers, lanes, [general](auto... x) { return general(x...); });
  });
}

template <std::size_t kSources, class Function>
void arithmetic(Decoder& decoder, Type type, Function function) {
  const Options options{decoder.rounding().value_or(Rounding::nearest), decoder.take("ftz"), decoder.take("sat")};
  emit_arithmetic(decoder, type, options, function, std::make_index_sequence<kSources>());
}

/// The last source is f32. The others are f16 or bf16, which convert exactly.
template <std::size_t kHalves, class Function>
void mixed(Decoder& decoder, Format format, Function function) {
  const Rounding rounding = decoder.rounding().value_or(Rounding::nearest);
  [&]<std::size_t... kAt>(std::index_sequence<kAt...>) {
    decoder.emit([=, saturates = decoder.take("sat"), operands = Lanewise<float, Repeat<u32, kAt>..., float>(decoder)](
                     Warp& warp, Mask lanes) {
      const RoundingScope scope(rounding);
      operands.apply(warp.registers, lanes, [=, is_f16 = format == kF16](Repeat<u32, kAt>... halves, float last) {
        const float result = function((is_f16 ? from_f16(halves) : from_bf16(halves))..., last);
        return saturates ? saturated(result) : canonical(result);
      });
    });
  }(std::make_index_sequence<kHalves>());
}

void mixed_precision(Decoder& decoder) {
  decoder.require_target("sm_10");
  const Format format = decoder.type().format;
  if (decoder.opcode() == "add") return mixed<1>(decoder, format, std::plus());
  if (decoder.opcode() == "sub") return mixed<1>(decoder, format, std::minus());
  if (decoder.opcode() != "fma") decoder.unsupported();
  mixed<2>(decoder, format, [](float a, float b, float c) { return std::fma(a, b, c); });
}

void test_class(Decoder& decoder, Type type) {
  const int test = decoder.must_choose({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  decoder.emit_scalar([=, to = decoder.out(0, kPredicate), from = decoder.in(1, type)](Warp& warp, Mask lanes) {
    warp.registers.set<bool>(to, lanes, [&](u32 lane) {
      const Format format = type.format;
      const u64 size = format.magnitude(warp.registers.get(from, lane));
      const bool is_subnormal = size != 0 && size < format.least_normal();
      const bool is_finite = size < format.infinity();
      return std::array{is_finite,           size == format.infinity(),  !format.is_nan(size),
                        format.is_nan(size), is_finite && !is_subnormal, is_subnormal}[test];
    });
  });
}

}  // namespace

void floating(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  const Type type = decoder.type();
  if (type.format != kF32 && type.format != kF64) decoder.unsupported();
  if (type.width == 32 && (decoder.has("f16") || decoder.has("bf16"))) return mixed_precision(decoder);
  if (opcode == "add") return arithmetic<2>(decoder, type, std::plus());
  if (opcode == "sub") return arithmetic<2>(decoder, type, std::minus());
  if (opcode == "mul") return arithmetic<2>(decoder, type, std::multiplies());
  if (opcode == "fma" || opcode == "mad")
    return arithmetic<3>(decoder, type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  if (type.count != 1) decoder.unsupported();
  if (opcode == "div") return arithmetic<2>(decoder, type, std::divides());
  if (opcode == "rcp") return arithmetic<1>(decoder, type, [](auto a) { return 1 / a; });
  if (opcode == "sqrt") return arithmetic<1>(decoder, type, [](auto a) { return std::sqrt(a); });
  if (opcode == "neg") return arithmetic<1>(decoder, type, std::negate());
  if (opcode == "abs") return arithmetic<1>(decoder, type, [](auto a) { return std::abs(a); });
  if (opcode == "testp") return test_class(decoder, type);
  with_word(type, [&]<class T>(T) {
    lanewise<T, T, T>(decoder,
                      [sign = static_cast<T>(type.format.sign())](T a, T b) { return (a & sign) | (b & ~sign); });
  });
}

}  // namespace warpvet::sim::isa
