#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {

void slowly(Decoder& decoder, Type result, const std::vector<Type>& sources, std::function<u64(Sources)> function) {
  if (decoder.count() != sources.size() + 1) decoder.malformed("has the wrong number of operands");
  if (result.is_predicate() || std::ranges::any_of(sources, &Type::is_predicate)) decoder.unsupported();
  std::vector<Slot> from;
  from.reserve(sources.size());
  for (const Type type : sources) from.push_back(decoder.loose_in(decoder.operand(from.size() + 1), type));
  decoder.emit_scalar([to = decoder.loose_out(decoder.operand(0), result), result, from, sources,
                       function = std::move(function)](Warp& warp, Mask lanes) {
    for_lanes(lanes, [&](u32 lane) {
      Sources values{};
      for (std::size_t at = 0; at < from.size(); ++at) {
        values[at] = extended(warp.registers.get(from[at], lane), sources[at].width, sources[at].is_signed());
      }
      warp.registers.put(to, lane, extended(function(values), result.width, result.is_signed()));
    });
  });
}

void each_value(Decoder& decoder, Type type, std::size_t sources, std::function<u64(Sources)> function) {
  slowly(decoder, type, std::vector(sources, type), [type, function = std::move(function)](Sources packed) {
    const u32 width = type.width / type.count;
    u64 result = 0;
    for (u32 part = 0; part < type.count; ++part) {
      Sources values;
      std::ranges::transform(packed, values.begin(),
                             [&](u64 whole) { return extended(whole >> part * width, width, type.is_signed()); });
      result |= low_bits(function(values), width) << part * width;
    }
    return result;
  });
}

}  // namespace warpvet::sim::isa
