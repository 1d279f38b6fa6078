// cvt. One general routine knows every form; the common ones also have a loop of their own.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

using s128 = __int128;

struct Conversion {
  Type to, from;
  Rounding rounding = Rounding::nearest;
  bool to_whole = false;
  bool flushes = false;
  bool saturates = false;
  bool is_relu = false;
  bool stays_finite = false;

  bool is_plain() const { return !flushes && !saturates && !is_relu && !stays_finite; }

  u64 clamped(s128 value) const {
    const s128 span = s128{1} << (to.width - (to.is_signed() ? 1 : 0));
    return static_cast<u64>(std::clamp<s128>(value, to.is_signed() ? -span : 0, span - 1));
  }

  double whole(double value) const {
    return rounding == Rounding::nearest ? std::nearbyint(value)
           : rounding == Rounding::down  ? std::floor(value)
           : rounding == Rounding::up    ? std::ceil(value)
                                         : std::trunc(value);
  }

  u64 finished(u64 bits) const {
    const Format format = to.format;
    if (stays_finite && format.has_infinity && format.magnitude(bits) == format.infinity()) --bits;
    if (is_relu && (bits & format.sign()) != 0) bits = 0;
    if (saturates) bits = format.saturated(bits);
    return format == kTF32 ? bits << 13 : bits;
  }

  u64 from_integer(u64 bits) const {
    const bool is_negative = from.is_signed() && static_cast<s64>(bits) < 0;
    if (to.is_real()) return finished(to.format.encode(is_negative, is_negative ? 0 - bits : bits, 0, rounding));
    return saturates ? clamped(is_negative ? static_cast<s64>(bits) : s128{bits}) : bits;
  }

  /// A conversion to or from f64 keeps as much of a NaN's payload as fits.
  u64 from_nan(u64 bits) const {
    if (!to.is_real()) return from.format == kF64 || to.width == 64 ? u64{1} << (to.width - 1) : 0;
    if (to.format == from.format && is_plain() && !to_whole) return bits;
    // This rounding is done on the bits, as if they were an infinity's.
    if (rounding == Rounding::away) return ((bits >> 13) - (stays_finite ? 1 : 0)) << 13;
    if (from.format != kF64 && to.format != kF64) return finished(to.format.nan());
    if (flushes && from.format == kF32) bits = kF32.nan();
    const u64 payload = bits << (64 - from.format.fraction) >> (64 - to.format.fraction);
    const u64 sign = (bits & from.format.sign()) != 0 ? to.format.sign() : 0;
    return finished(sign | to.format.infinity() | to.format.least_normal() / 2 | payload);
  }

  u64 operator()(u64 bits) const {
    if (!from.is_real()) return from_integer(bits);
    if (from.format.is_nan(bits)) return from_nan(bits);
    const double value =
        from.format.decode(flushes && from.format == kF32 && to.format != kF16 ? kF32.flushed(bits) : bits);
    if (!to.is_real()) return clamped(static_cast<s128>(std::clamp(whole(value), -0x1p65, 0x1p65)));
    const double exact = to_whole ? whole(value) : value;
    return finished(flushes && to.format == kF32 ? kF32.encode_flushing(exact, rounding)
                                                 : to.format.encode(exact, rounding));
  }
};

bool is(Type type, Format format, u32 count = 1) {
  return type.is_real() && type.format == format && type.count == count;
}

bool convert_quickly(Decoder& decoder, const Conversion& it) {
  const Type to = it.to;
  const Type from = it.from;
  const bool has_own_widths = decoder.loose_out(decoder.operand(0), to).is_wide == (to.width == 64) &&
                              decoder.loose_in(decoder.operand(1), from).is_wide == (from.width == 64);
  if (!has_own_widths) return false;
  if (is(to, kF32) && is(from, kF32) && it.saturates && !it.flushes && !it.to_whole) {
    lanewise<float, float>(decoder, [](float a) { return a > 0 ? std::min(a, 1.0F) : 0; });
    return true;
  }
  if (!it.is_plain() || it.to_whole || it.rounding != Rounding::nearest) return false;
  if (!to.is_real() && !from.is_real() && to.width >= 32 && from.width >= 16) {
    with_word(to, [&]<class To>(To) {
      with_integer(decoder, from, [&]<class From>(From) { lanewise<To, From>(decoder, [](From a) { return a; }); });
    });
  } else if (is(to, kF32) && from.is_signed() && from.width == 32) {
    lanewise<float, s32>(decoder, [](s32 a) { return a; });
  } else if (is(to, kF32) && is(from, kF16)) {
    lanewise<float, u16>(decoder, [](u32 a) { return canonical(from_f16(a)); });
  } else if (is(to, kF32) && is(from, kBF16)) {
    lanewise<float, u16>(decoder, [](u32 a) { return from_bf16(a); });
  } else if (is(from, kF32) && (to.format == kF16 || to.format == kBF16)) {
    const auto narrowing = [&](auto narrow) {
      to.count == 1
          ? lanewise<u32, float>(decoder, narrow)
          : lanewise<u32, float, float>(decoder, [=](float a, float b) { return narrow(a) << 16 | narrow(b); });
    };
    to.format == kF16 ? narrowing([](float a) { return to_f16(a); }) : narrowing([](float a) { return to_bf16(a); });
  } else {
    return false;
  }
  return true;
}

void pack(Decoder& decoder) {
  decoder.must_choose({"sat"});
  const Conversion narrow{.to = decoder.type(), .from = decoder.type(), .saturates = true};
  const u32 width = narrow.to.width;
  if (width > 16) decoder.unsupported();
  std::vector sources{narrow.from, narrow.from};
  if (width < 16) sources.push_back(decoder.type());
  slowly(decoder, kB32, sources, [=](Sources x) {
    return (x[2] << width | low_bits(narrow(x[0]), width)) << width | low_bits(narrow(x[1]), width);
  });
}

/// A ue8m0 is an f32's exponent field alone, in which zero stands for 2^-127 and all ones for NaN.
void convert_scales(Decoder& decoder) {
  constexpr Type kTwoScales{.width = 16};
  const Type other = decoder.type();
  const Rounding rounding = decoder.rounding().value_or(Rounding::nearest);
  if (rounding == Rounding::nearest) {
    if (!is(other, kBF16, 2)) decoder.unsupported();
    return slowly(decoder, other, {kTwoScales}, [](Sources x) {
      const auto widened = [](u64 scale) {
        return scale == 0xFF ? kBF16.nan() : std::max(scale << 7, kBF16.least_normal() / 2);
      };
      return widened(x[0] >> 8) << 16 | widened(x[0] & 0xFF);
    });
  }
  if (!is(other, kF32) && !is(other, kBF16, 2)) decoder.unsupported();
  const auto narrowed = [rounding, most = decoder.take("satfinite") ? 0xFEU : 0xFFU](u64 bits) -> u64 {
    if (kF32.is_nan(bits)) return 0xFF;
    const u64 size = kF32.magnitude(bits);
    const bool goes_up = rounding == Rounding::up && size % kF32.least_normal() != 0 && size > kF32.least_normal() / 2;
    return std::min<u64>(size / kF32.least_normal() + (goes_up ? 1 : 0), most);
  };
  slowly(decoder, kTwoScales, std::vector(2 / other.count, other), [=](Sources x) {
    if (other.count == 2) x = {x[0] & 0xFFFF0000, x[0] << 16 & 0xFFFF0000};
    return narrowed(x[0]) << 8 | narrowed(x[1]);
  });
}

}  // namespace

void convert(Decoder& decoder) {
  if (decoder.take("pack")) return pack(decoder);
  if (decoder.take("ue8m0x2")) return convert_scales(decoder);
  Conversion it{.to = decoder.type(), .from = decoder.type()};
  const int whole = decoder.choose({"rni", "rmi", "rpi", "rzi"});
  it.to_whole = whole >= 0;
  it.rounding = it.to_whole           ? static_cast<Rounding>(whole)
                : decoder.take("rna") ? Rounding::away
                                      : decoder.rounding().value_or(Rounding::nearest);
  it.flushes = decoder.take("ftz");
  it.saturates = decoder.take("sat");
  it.is_relu = decoder.take("relu");
  it.stays_finite = decoder.take("satfinite");
  if (it.from.format == kTF32 || it.from.count > it.to.count || (it.to.count == 2 && !it.to.is_real()) ||
      decoder.has("rs"))
    decoder.unsupported();
  if (convert_quickly(decoder, it)) return;
  if (it.to.count == 1) return slowly(decoder, it.to, {it.from}, [it](Sources x) { return it(x[0]); });
  slowly(decoder, it.to, std::vector(2 / it.from.count, it.from), [it](Sources x) {
    if (it.from.count == 2) x = {x[0] >> it.from.width / 2, low_bits(x[0], it.from.width / 2)};
    return it(x[0]) << it.to.width / 2 | it(x[1]);
  });
}

}  // namespace warpvet::sim::isa
