// atom and red. Lanes go one after another, and blocks that use them on global memory run on one host thread.
#include "sim/isa/access.hpp"
#include "sim/isa/reduction.hpp"

namespace warpvet::sim::isa {

void atomic(Decoder& decoder) {
  const std::size_t first = decoder.opcode() == "atom" ? 1 : 0;
  const Space space = decoder.space();
  const bool is_release = decoder.has("release") || decoder.has("acq_rel");
  take_strength(decoder);
  ignore_cache_hints(decoder);
  decoder.ignore({"noftz"});
  const u32 count = 1U << (decoder.choose({"v2", "v4", "v8"}) + 1);
  const Reduction reduction{Reduction::take_operation(decoder), decoder.type()};
  const Type type = reduction.type;
  const u32 bytes = type.width / 8;
  if (bytes < 2 || bytes * count > kPiece) decoder.unsupported();
  const Access access{space, bytes * count, true};
  note_write(decoder.program, access);
  const std::vector<Slot> results = first == 1 ? decoder.outs(0, type, count) : std::vector<Slot>();
  const std::vector<Slot> values = decoder.ins(first + 1, type, count);
  const Slot third = reduction.operation == Reduction::Operation::swap ? decoder.in(first + 2, type) : values[0];
  // A thread that ignores the old value learns nothing of what others have done.
  const bool acquires = first == 1 && decoder.is_used(0);
  decoder.program.reads_flags |= acquires;
  decoder.emit_scalar(
      [=, address = decoder.address(first)](Warp& warp, Mask lanes) {
        Block& block = warp.block;

        const u64 changes = block.changes;
        const Lanes<u64> addresses = addresses_of(warp.registers, address);
        if (acquires) block.acquire_flags(warp, space, lanes, addresses);
        Lanes<Piece> data;
        for_lanes(lanes, [&](u32 lane) {
          Reduction combine = reduction;
          combine.is_global = (space == Space::generic ? space_of(addresses[lane]) : space) == Space::global;
          read(warp, access, kLaneBit[lane], addresses, data[0].data());
          for (u32 part = 0; part < count; ++part) {
            std::byte* place = data[0].data() + std::size_t{lane} * access.bytes + std::size_t{part} * bytes;
            u64 old = 0;
            std::memcpy(&old, place, bytes);
            const u64 fresh = combine(old, warp.registers.get(values[part], lane), warp.registers.get(third, lane));
            std::memcpy(place, &fresh, bytes);
            if (!results.empty()) warp.registers.put(results[part], lane, old);
          }
          write(warp, access, kLaneBit[lane], addresses, data[0].data());
        });
        block.release_flags(warp, space, lanes, addresses, is_release);
        if (acquires && block.changes == changes) warp.poll();
      },
      Flow::pausing);
}

}  // namespace warpvet::sim::isa
