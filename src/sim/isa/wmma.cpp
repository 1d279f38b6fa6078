// wmma. The ISA leaves its fragments open. These are the ones that ptxas makes for Hopper: those of two mma.sync side
// by side, or one above the other, and for 8 x 32 the transpose of those for 32 x 8.
#include "sim/isa/access.hpp"
#include "sim/isa/operands.hpp"

namespace warpvet::sim::isa {
namespace {

constexpr u32 kTiles = 2;

enum Matrix : std::int8_t { a, b, c, d };

struct Shape {
  explicit Shape(Decoder& decoder) {
    const std::vector<u32> sides = decoder.numbers("mnk");
    m = sides[0], n = sides[1], k = sides[2];
    if ((m != 8 && m != 16 && m != 32) || n != 256 / m || (k != 16 && (k != 8 || m != 16))) decoder.unsupported();
  }

  /// Whether B stands where mma.sync has A.
  bool is_transposed() const { return m == 8; }
  Side side_of(Matrix matrix) const { return (matrix == a) != is_transposed() ? Side::a : Side::b; }

  /// The registers of A or B, without the copies that f16 has.
  u32 words(Matrix matrix, u32 width) const { return (matrix == a ? m : n) * k * width / 32 / kLanes; }

  /// Which element of the matrix a lane holds at an index.
  Cell cell(Matrix matrix, u32 width, u32 lane, u32 index) const {
    if (matrix >= c) {
      Cell found = accumulator_fragment(lane, index % 4);
      (m == 16 ? found.column : found.row) += index / 4 * (m == 16 ? 8 : kWarpRows);
      return is_transposed() ? Cell{found.column, found.row} : found;
    }
    const u32 in_word = 32 / width;
    const u32 word = index / in_word % words(matrix, width);
    const bool is_left = side_of(matrix) == Side::a;
    const u32 in_tile = k / in_word / (is_left ? 2 : 4);
    const Cell found = is_left ? a_fragment(lane, word % in_tile) : b_fragment(lane, word % in_tile);
    const u32 across = found.row + word / in_tile * (is_left ? kWarpRows : 8);
    const u32 term = found.column * in_word + index % in_word;
    return matrix == a ? Cell{across, term} : Cell{term, across};
  }

  u32 m, n, k;
};

/// A load or a store. The matrix passes through a dense copy, in which it lies as it does in memory.
struct Transfer {
  Space space;
  u32 element_bytes, lines, line_bytes;
  u32 alignment;  ///< What the hardware's own accesses need, which is less than the ISA asks for.
  Address address;
  Slot stride;
  std::vector<Slot> slots;
  std::vector<Lanes<u16>> offsets;  ///< Into the copy, for each element of a fragment.

  using Copy = std::array<std::byte, 1024>;

  /// Calls `move` with an access, its lanes and their addresses, and how far into the copy it starts.
  template <class Move>
  void for_accesses(Warp& warp, Move move) const {
    const Registers& registers = warp.registers;
    const u64 start = address.at(registers, 0);
    const u64 pitch = u64{registers.get32(stride, 0)} * element_bytes;
    const Mask others = lanes_where([&](u32 lane) {
      return address.at(registers, lane) != start || registers.get32(stride, lane) != registers.get32(stride, 0);
    });
    if (others != 0)
      warp.stop(Problem::illegal, others, "gives a wmma another address or stride than its warp's first lane");
    const u32 widest = std::min(kPiece, line_bytes);
    const u32 bytes = (start | pitch) % widest == 0 ? widest : alignment;
    for (u32 done = 0; done < lines * line_bytes; done += kLanes * bytes) {
      Lanes<u64> addresses;
      for (u32 lane = 0; lane < kLanes; ++lane) {
        const u32 at = done + lane * bytes;
        addresses[lane] = start + (at >> std::countr_zero(line_bytes)) * pitch + (at & (line_bytes - 1));
      }
      move(Access{space, bytes}, lanes_where([&](u32 lane) { return done + lane * bytes < lines * line_bytes; }),
           addresses, done);
    }
  }

  void load(Warp& warp) const {
    Copy copy;
    for_accesses(warp, [&](Access access, Mask lanes, const Lanes<u64>& addresses, u32 done) {
      read(warp, access, lanes, addresses, &copy[done]);
    });
    const auto fill = [&]<class T>(T) {
      constexpr u32 kInWord = 4 / sizeof(T);
      for (std::size_t word = 0; word < slots.size(); ++word) {
        warp.registers.set<u32>(slots[word], kAllLanes, [&](u32 lane) {
          u32 whole = 0;
          for (u32 part = 0; part < kInWord; ++part)
            whole |= u32{read_as<T>(&copy[offsets[word * kInWord + part][lane]])} << part * 8 * sizeof(T);
          return whole;
        });
      }
    };
    element_bytes == 1 ? fill(u8{}) : element_bytes == 2 ? fill(u16{}) : fill(u32{});
    warp.block.toil += 2 * offsets.size();
  }

  void store(Warp& warp) const {
    Copy copy;
    for (std::size_t index = 0; index < offsets.size(); ++index) {
      const std::size_t byte = index * element_bytes;
      for (u32 lane = 0; lane < kLanes; ++lane) {
        const u32 value = warp.registers.get32(slots[byte / 4], lane) >> byte % 4 * 8;
        std::memcpy(&copy[offsets[index][lane]], &value, element_bytes);
      }
    }
    for_accesses(warp, [&](Access access, Mask lanes, const Lanes<u64>& addresses, u32 done) {
      write(warp, access, lanes, addresses, &copy[done]);
    });
    warp.block.toil += 2 * offsets.size();
  }
};

void transfer(Decoder& decoder, const Shape& shape, bool loads) {
  const auto matrix = static_cast<Matrix>(decoder.must_choose({"a", "b", "c", "d"}));
  const bool is_row_major = decoder.must_choose({"row", "col"}) == 0;
  const bool has_copies = matrix < c && decoder.has("f16");
  const u32 width =
      matrix < c ? traits_of(take_factor_type(decoder)).width : static_cast<u32>(take_sum_format(decoder).bits());
  if (width < 8 || loads != (matrix != d) || (matrix < c && (width == 32) != (shape.k == 8))) decoder.unsupported();
  const u32 rows = matrix == b ? shape.k : shape.m;
  const u32 columns = matrix == a ? shape.k : shape.n;
  const u32 line = is_row_major ? columns : rows;
  Transfer it{decoder.space(), width / 8, rows * columns / line, line * width / 8};
  it.address = decoder.address(loads ? 1 : 0);
  it.stride = decoder.count() > 2 ? decoder.in(2) : decoder.constant(line);
  const u32 words = has_copies ? 8 : rows * columns * width / 32 / kLanes;
  it.slots = loads ? decoder.outs(0, kB32, words) : decoder.ins(1, kB32, words);
  it.offsets.resize(words * 32 / width);
  for (u32 at = 0; at < it.offsets.size() * kLanes; ++at) {
    const Cell cell = shape.cell(matrix, width, at % kLanes, at / kLanes);
    const u32 element = is_row_major ? cell.row * line + cell.column : cell.column * line + cell.row;
    it.offsets[at / kLanes][at % kLanes] = static_cast<u16>(element * it.element_bytes);
  }
  // Factors come from shared memory by ldmatrix where they can. Elsewhere a lane takes its neighbours together.
  const bool has_neighbours = it.offsets[1][0] == it.offsets[0][0] + it.element_bytes;
  const bool is_by_rows = matrix < c && it.space == Space::shared && (width == 16 || (width == 8 && has_neighbours));
  it.alignment = is_by_rows ? kPiece : width == 32 && has_neighbours ? 8 : width == 8 && !has_neighbours ? 1 : 4;
  if (!loads) note_write(decoder.program, {it.space, it.alignment});
  decoder.emit([it, loads](Warp& warp, Mask) { loads ? it.load(warp) : it.store(warp); });
}

/// One mma.sync of the two.
struct Tile {
  /// A tf32 product goes in two steps along K.
  std::vector<std::pair<std::vector<Slot>, std::vector<Slot>>> steps;
  std::vector<Slot> starts, results;
};

std::vector<Slot> share(const std::vector<Slot>& slots, std::size_t index, std::size_t count) {
  const auto part = std::span(slots).subspan(index * (slots.size() / count), slots.size() / count);
  return {part.begin(), part.end()};
}

void multiply(Decoder& decoder, const Shape& shape) {
  decoder.ignore({"row", "col"});
  const bool is_f16 = !decoder.has("bf16") && !decoder.has("tf32") && !decoder.has("s32");
  const Format result = take_sum_format(decoder);
  FactorType left_type = is_f16 ? FactorType::f16 : take_factor_type(decoder);
  FactorType right_type = is_f16 ? FactorType::f16 : take_factor_type(decoder);
  const Format start = take_sum_format(decoder);
  const Accumulator accumulator{result == kF16 && start == kF16 ? kF16 : kF32,
                                is_integer(left_type) && decoder.take("satfinite")};
  const u32 width = traits_of(left_type).width;
  if (!can_multiply(left_type, right_type) || is_fp8(left_type) || width < 8 || (width == 32) != (shape.k == 8))
    decoder.unsupported();
  const auto factors = [&](Matrix matrix) {
    std::vector<Slot> slots = decoder.ins(1 + matrix, kB32, is_f16 ? 8 : shape.words(matrix, width));
    slots.resize(shape.words(matrix, width));
    return slots;
  };
  const std::vector<Slot> left = factors(shape.is_transposed() ? b : a);
  const std::vector<Slot> right = factors(shape.is_transposed() ? a : b);
  if (shape.is_transposed()) std::swap(left_type, right_type);
  const std::vector<Slot> starts = decoder.ins(3, kB32, start == kF16 ? 4 : 8);
  const std::vector<Slot> results = decoder.outs(0, kB32, result == kF16 ? 4 : 8);
  std::array<Tile, kTiles> tiles;
  for (u32 at = 0; at < kTiles; ++at) {
    const std::vector<Slot> own_left = shape.m == 16 ? left : share(left, at, kTiles);
    const std::vector<Slot> own_right = shape.m == 16 ? share(right, at, kTiles) : right;
    for (u32 step = 0, steps = width == 32 ? 2 : 1; step < steps; ++step)
      tiles[at].steps.emplace_back(share(own_left, step, steps), share(own_right, step, steps));
    tiles[at].starts = share(starts, at, kTiles);
    tiles[at].results = share(results, at, kTiles);
  }
  decoder.emit_scalar([=](Warp& warp, Mask) {
    std::array<Sums, kTiles> sums;
    for (u32 at = 0; at < kTiles; ++at) {
      gather_sums(sums[at], warp.registers, tiles[at].starts, start);
      for (const auto& [left_slots, right_slots] : tiles[at].steps) {
        const Factors second = gather(warp.registers, right_slots, Side::b, right_type, false);
        accumulate(gather(warp.registers, left_slots, Side::a, left_type, false), 0, second, sums[at], accumulator);
        warp.block.toil += toil_of(kWarpRows, second);
      }
    }
    for (u32 at = 0; at < kTiles; ++at) scatter_sums(sums[at], warp.registers, tiles[at].results, result);
  });
}

}  // namespace

void wmma(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  const int kind = decoder.must_choose({"load", "store", "mma"});
  const Shape shape(decoder);
  decoder.require_whole_warp();
  kind == 2 ? multiply(decoder, shape) : transfer(decoder, shape, kind == 0);
}

}  // namespace warpvet::sim::isa
