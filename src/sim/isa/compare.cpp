// Comparison and selection.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

/// A comparison is the set of outcomes for which it holds.
enum Outcome : u8 { less = 1, equal = 2, greater = 4, unordered = 8 };

struct Comparison {
  Comparison(Decoder& decoder, Type compared)
      : type(compared), flushes(decoder.take("ftz")), a(decoder.in(1, type)), b(decoder.in(2, type)) {
    constexpr auto kOutcomes = std::to_array<u8>({2, 5, 1, 3, 4, 6, 1, 3, 4, 6, 10, 13, 9, 11, 12, 14, 7, 8});
    outcomes = kOutcomes[decoder.must_choose({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ", "neu",
                                              "ltu", "leu", "gtu", "geu", "num", "nan"})];
    combiner = decoder.choose({"and", "or", "xor"});
    if (combiner >= 0) other = decoder.in(3, kPredicate);
    if (type.is_predicate() || type.width < 16) decoder.unsupported();
  }

  template <class Values>
  Mask test(const Values& x, const Values& y) const {
    const auto where = [&](auto relation) { return lanes_where([&](u32 lane) { return relation(x[lane], y[lane]); }); };
    // Those that hold for a NaN are the opposites of those that do not.
    const bool is_opposite = (outcomes & unordered) != 0;
    const Mask flip = is_opposite ? kAllLanes : 0;
    switch (is_opposite ? ~outcomes & 7 : outcomes) {
      case less:
        return flip ^ where(std::less());
      case equal:
        return flip ^ where(std::equal_to());
      case greater:
        return flip ^ where(std::greater());
      case less | equal:
        return flip ^ where(std::less_equal());
      case greater | equal:
        return flip ^ where(std::greater_equal());
      case less | greater:
        return flip ^ (where(std::less()) | where(std::greater()));
      default:
        return flip ^ (where(std::less()) | where(std::greater_equal()));
    }
  }

  Mask test_reals(Warp& warp, Mask lanes, u32 part) const {
    const Registers& registers = warp.registers;
    const bool is_traced = warp.block.launch.trace_nan;
    if (type.format == kF32 && !flushes && !is_traced) return test(registers.row<float>(a), registers.row<float>(b));
    std::array<Lanes<double>, 2> values;
    for (u32 at = 0; at < 2 * kLanes; ++at) {
      const u32 width = type.width / type.count;
      const u64 bits = low_bits(registers.get(at < kLanes ? a : b, at % kLanes) >> part * width, width);
      values[at / kLanes][at % kLanes] = type.format.decode(flushes ? type.format.flushed(bits) : bits);
    }
    const Mask result = test(values[0], values[1]);
    const bool asks_order = ((outcomes & less) != 0) != ((outcomes & greater) != 0);
    if (!is_traced || !asks_order) return result;
    const Mask nans = lanes & lanes_where([&](u32 lane) { return std::isunordered(values[0][lane], values[1][lane]); });
    return keeps_nan(warp, nans, true) ? result ^ nans : result;
  }

  Mask combined(const Registers& registers, Mask result) const {
    if (combiner < 0) return result;
    const Mask with = registers.predicate(other);
    return combiner == 0 ? result & with : combiner == 1 ? result | with : result ^ with;
  }

  Type type;
  bool flushes;
  Slot a, b, other;
  u8 outcomes;
  int combiner;
};

/// Calls `finish` with the lanes that hold, and then with those of the second value of a pair, or else the opposite.
template <class Finish>
void emit_comparison(Decoder& decoder, Type type, Finish finish) {
  const Comparison comparison(decoder, type);
  const auto emit = [&](auto test) {
    decoder.emit([=](Warp& warp, Mask lanes) {
      const Mask first = test(comparison, warp, lanes, 0);
      const Mask second = type.count == 2 ? test(comparison, warp, lanes, 1) : ~first;
      finish(warp.registers, lanes, comparison.combined(warp.registers, first),
             comparison.combined(warp.registers, second));
    });
  };
  if (type.is_real())
    return emit(
        [](const Comparison& it, Warp& warp, Mask lanes, u32 part) { return it.test_reals(warp, lanes, part); });
  with_integer(decoder, type, [&]<class T>(T) {
    emit([](const Comparison& it, Warp& warp, Mask, u32) {
      return it.test(warp.registers.row<T>(it.a), warp.registers.row<T>(it.b));
    });
  });
}

void set_value(Decoder& decoder, Type result) {
  const Type compared = decoder.type();
  const u32 width = result.width / compared.count;
  const u64 truth = low_bits(result.is_real() ? result.format.one() : ~u64{0}, width);
  const u64 upper = compared.count == 2 ? truth << width : 0;
  if (result.width > 32 || result.is_predicate()) decoder.unsupported();
  const std::function finish = [=, to = decoder.out(0, result)](Registers& registers, Mask lanes, Mask first,
                                                                Mask second) {
    for_lanes(lanes,
              [&](u32 lane) { registers.put(to, lane, (first >> lane & 1) * truth | (second >> lane & 1) * upper); });
  };
  emit_comparison(decoder, compared, finish);
}

}  // namespace

void compare(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  const Type type = decoder.type();
  if (opcode == "set") return set_value(decoder, type);
  if (opcode == "setp") {
    return emit_comparison(
        decoder, type,
        [to = decoder.out_pair(0, kPredicate)](Registers& registers, Mask lanes, Mask first, Mask second) {
          registers.set_predicate(to.first, lanes, first);
          registers.set_predicate(to.second, lanes, second);
        });
  }
  if (opcode == "slct") {
    const Type tested = decoder.type();
    return slowly(decoder, type, {type, type, tested}, [tested, flushes = decoder.take("ftz")](Sources x) {
      const bool holds = tested.is_real() ? tested.format.decode(flushes ? tested.format.flushed(x[2]) : x[2]) >= 0
                                          : static_cast<s64>(x[2]) >= 0;
      return holds ? x[0] : x[1];
    });
  }
  if (type.is_predicate()) decoder.unsupported();
  with_word(type, [&]<class T>(T) {
    decoder.emit([to = decoder.out(0, type), a = decoder.in(1, type), b = decoder.in(2, type),
                  which = decoder.in(3, kPredicate)](Warp& warp, Mask lanes) {
      Registers& registers = warp.registers;
      registers.set<T>(
          to, lanes, [x = registers.row<T>(a), y = registers.row<T>(b), chosen = registers.row<bool>(which)](u32 lane) {
            const T mask = 0 - T{chosen[lane]};
            return (x[lane] & mask) | (y[lane] & ~mask);
          });
    });
  });
}

}  // namespace warpvet::sim::isa
