// ld and st, in every space.
#include "sim/isa/access.hpp"
#include "sim/isa/lanewise.hpp"
#include "sim/isa/short_address.hpp"

namespace warpvet::sim::isa {
namespace {

/// A piece, or less, of one instruction's vector.
struct Transfer {
  Access access;
  Address address;
  ShortAddress bank;
  std::vector<Slot> slots;
  bool is_release;
};

[[gnu::noinline]] void widen(const ShortAddress& bank, Lanes<u64>& addresses) {
  for (u64& address : addresses) address = bank.widened(address);
}

template <class T, u32 kCount>
void emit_load(Decoder& decoder, const Transfer& it) {
  decoder.emit(
      [it](Warp& warp, Mask lanes) {
        Lanes<u64> addresses = addresses_of(warp.registers, it.address);
        if (it.bank.is_possible()) widen(it.bank, addresses);
        if (it.access.is_strong) {
          warp.block.acquire_flags(warp, it.access.space, lanes, addresses);
          warp.poll();
        }
        std::array<T, std::size_t{kLanes} * kCount> data;
        if (lanes != kAllLanes) data = {};
        read(warp, it.access, lanes, addresses, reinterpret_cast<std::byte*>(data.data()));
        for (u32 part = 0; part < kCount; ++part) {
          const Slot to = it.slots[part];
          if (to.is_wide) {
            warp.registers.set<u64>(to, lanes, [&](u32 lane) { return static_cast<u64>(data[lane * kCount + part]); });
          } else {
            warp.registers.set<u32>(to, lanes, [&](u32 lane) { return static_cast<u32>(data[lane * kCount + part]); });
          }
        }
      },
      it.access.is_strong ? Flow::pausing : Flow::plain);
}

template <class T, u32 kCount>
void emit_store(Decoder& decoder, const Transfer& it) {
  note_write(decoder.program, it.access);
  decoder.emit([it](Warp& warp, Mask lanes) {
    std::array<T, std::size_t{kLanes} * kCount> data;
    for (u32 part = 0; part < kCount; ++part) {
      const auto gather = [&](auto row) {
        for (u32 lane = 0; lane < kLanes; ++lane) data[lane * kCount + part] = static_cast<T>(row[lane]);
      };
      it.slots[part].is_wide ? gather(warp.registers.row<u64>(it.slots[part]))
                             : gather(warp.registers.row<u32>(it.slots[part]));
    }
    const Lanes<u64> addresses = addresses_of(warp.registers, it.address);
    write(warp, it.access, lanes, addresses, reinterpret_cast<const std::byte*>(data.data()));
    if (it.access.is_strong) warp.block.release_flags(warp, it.access.space, lanes, addresses, it.is_release);
  });
}

template <class T, u32 kCount = 1>
void emit_transfer(Decoder& decoder, const Transfer& it) {
  if constexpr (kCount < 4 && sizeof(T) * kCount < kPiece) {
    if (it.slots.size() > kCount) return emit_transfer<T, kCount * 2>(decoder, it);
  }
  decoder.opcode() == "st" ? emit_store<std::make_unsigned_t<T>, kCount>(decoder, it)
                           : emit_load<T, kCount>(decoder, it);
}

/// Every warp reads its parameters, so that has a short way.
bool load_parameter(Decoder& decoder, Type type, const Transfer& it) {
  const ptx::Operand& base = decoder.operand(1).parts[0];
  const u64 offset = base.bits + it.address.offset - buffer_base(0);
  const u32 size = decoder.program.parameter_bytes;
  if (base.kind != ptx::Operand::Kind::integer || it.slots.size() != 1 || offset >= size ||
      offset + it.access.bytes > size)
    return false;
  decoder.emit([=, to = it.slots[0]](Warp& warp, Mask lanes) {
    u64 bits = 0;
    std::memcpy(&bits, warp.block.parameters + offset, type.width / 8);
    bits = extended(bits, type.width, type.is_signed());
    if (to.is_wide) return warp.registers.set<u64>(to, lanes, [=](u32) { return bits; });
    warp.registers.set<u32>(to, lanes, [=](u32) { return static_cast<u32>(bits); });
  });
  return true;
}

}  // namespace

void load_store(Decoder& decoder) {
  if (decoder.has("bulk")) decoder.unsupported();
  const bool stores = decoder.opcode() == "st";
  const ShortAddress bank(decoder);
  const Space space = decoder.space();
  const bool is_release = decoder.has("release");
  const bool is_strong = take_strength(decoder);
  decoder.program.reads_flags |= is_strong && !stores;
  ignore_cache_hints(decoder);
  const u32 count = 1U << (decoder.choose({"v2", "v4", "v8"}) + 1);
  const Type type = decoder.type();
  const auto values = decoder.parts(stores ? 1 : 0);
  if (values.size() != count) decoder.malformed("has a vector of the wrong length");
  const u32 bytes = type.width / 8;
  if (type.is_predicate() || (count == 8 && bytes != 4)) decoder.unsupported();
  const u32 step = std::min(count, kPiece / bytes);
  const Mask spare_warps = stores || is_strong ? 0 : decoder.spare_warps(0);
  for (u32 first = 0; first < count; first += step) {
    Transfer it{{space, step * bytes, is_strong, spare_warps}, decoder.address(stores ? 0 : 1), bank, {}, is_release};
    it.address.offset += u64{first} * bytes;
    for (const ptx::Operand& value : values.subspan(first, step))
      it.slots.push_back(stores ? decoder.loose_in(value, type) : decoder.loose_out(value, type));
    if (!stores && space == Space::global && load_parameter(decoder, type, it)) continue;
    const auto with_sign = [&]<class T>(T) {
      type.is_signed() ? emit_transfer<std::make_signed_t<T>>(decoder, it) : emit_transfer<T>(decoder, it);
    };
    bytes == 1   ? with_sign(u8{})
    : bytes == 2 ? with_sign(u16{})
    : bytes == 4 ? with_sign(u32{})
                 : emit_transfer<u64>(decoder, it);
  }
}

}  // namespace warpvet::sim::isa
