#include "sim/isa/operands.hpp"

#include "core/text.hpp"
#include "sim/isa/access.hpp"

namespace warpvet::sim::isa {
namespace {

/// The addresses of an operand's pieces: by term and then along the rows if it is MN-major, or else two for each row.
class Pieces {
 public:
  explicit Pieces(const SharedOperand& it) : count_(std::size_t{2} * it.rows) {
    const u32 in_piece = kPiece * 8 / traits_of(it.type).width;
    if (it.is_mn_major) {
      it.matrix.mn_major(it.first / in_piece, it.rows / in_piece, 2 * in_piece, addresses_.data());
    } else {
      it.matrix.k_major(it.first, it.rows, addresses_.data());
    }
  }

  std::span<const u32> all() const { return {addresses_.data(), count_}; }

 private:
  std::array<u32, std::size_t{2} * Factors::kMostRows> addresses_;
  std::size_t count_;
};

/// In every fragment, four neighbouring lanes hold neighbouring columns of one row. This is where each four begin.
constexpr u32 kQuads = kLanes / 4;
using Quads = std::array<std::array<Cell, kQuads>, 4>;
using Quad [[gnu::vector_size(kPiece), gnu::aligned(1)]] = u32;

Quads tabulate(Cell (*fragment)(u32 lane, u32 index)) {
  Quads cells;
  for (u32 at = 0; at < 4 * kQuads; ++at) cells[at / kQuads][at % kQuads] = fragment(at % kQuads * 4, at / kQuads);
  return cells;
}

/// Calls `visit` with the number of a pair of elements, of a quad of lanes, and the eight sums that they hold.
template <class Visit>
void for_sums(Sums& sums, std::size_t pairs, Visit visit) {
  static const Quads kCells = tabulate(accumulator_fragment);
  std::array<std::array<std::ptrdiff_t, kQuads>, 2> offsets;
  for (std::size_t at = 0; at < std::size_t{2} * kQuads; ++at) {
    const Cell cell = kCells[at / kQuads * 2][at % kQuads];
    offsets[at / kQuads][at % kQuads] = &sums.at(cell.row, cell.column) - &sums.at(0, 0);
  }
  for (u32 pair = 0; pair < pairs; ++pair) {
    float* tile = &sums.at(0, pair / 2 * 8);
    visit(pair, [&](u32 quad) { return tile + offsets[pair % 2][quad]; });
  }
}

/// Four words of four rows, from a piece of each.
void put_transposed(Factors& factors, u32 row, u32 word, Quad a, Quad b, Quad c, Quad d) {
  const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5), ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5), cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  const auto put = [&](u32 at, Quad words) { std::memcpy(&factors.word(row, word + at), &words, sizeof words); };
  put(0, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
  put(1, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
  put(2, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
  put(3, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
}

/// For the layouts in which a word's bytes do not lie together.
[[gnu::noinline]] void gather_bytes(Factors& factors, const SharedMemory& shared, std::span<const u32> addresses,
                                    bool is_mn_major) {
  const int bits = is_mn_major ? 8 : traits_of(factors.type).format.bits();
  for (u32 row = 0; row < factors.rows; ++row) {
    for (u32 term = 0; term < factors.terms; ++term) {
      const u32 piece = is_mn_major ? (term * factors.rows + row) / kPiece : 2 * row + term / kPiece;
      const auto whole = read_as<unsigned __int128>(shared.checked(addresses[piece]));
      const u32 value = static_cast<u32>(whole >> (is_mn_major ? row : term) % kPiece * bits) & ((1U << bits) - 1);
      u32& word = factors.word(row, term / 4);
      word = term % 4 == 0 ? value : word | value << term % 4 * 8;
    }
  }
}

}  // namespace

FactorType take_factor_type(Decoder& decoder) {
  constexpr std::array kTypes = {FactorType::f16,  FactorType::bf16, FactorType::tf32,
                                 FactorType::e4m3, FactorType::e5m2, FactorType::s8,
                                 FactorType::u8,   FactorType::s4,   FactorType::u4};
  return kTypes[decoder.must_choose({"f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8", "s4", "u4"})];
}

Format take_sum_format(Decoder& decoder) { return decoder.must_choose({"f16", "f32", "s32"}) == 0 ? kF16 : kF32; }

bool can_multiply(FactorType a, FactorType b) {
  return a == b || (traits_of(a).width == traits_of(b).width && is_narrow(a) && is_integer(a) == is_integer(b));
}

Factors gather(const Registers& registers, const std::vector<Slot>& slots, Side side, FactorType type, bool negate) {
  static const std::array kFragments = {tabulate(a_fragment), tabulate(b_fragment)};
  Factors factors(type, side == Side::a ? kWarpRows : 8);
  // The short shapes of mma.sync fill half of K.
  for (u32 index = 0; index < factors.rows / 4; ++index) {
    const auto* quads =
        index < slots.size() ? reinterpret_cast<const Quad*>(registers.row<u32>(slots[index]).words) : nullptr;
    for (u32 quad = 0; quad < kQuads; quad += 4) {
      const Cell cell = kFragments[static_cast<std::size_t>(side)][index][quad];
      const auto held = [&](u32 at) { return quads == nullptr ? Quad{} : quads[quad + at]; };
      put_transposed(factors, cell.row, cell.column, held(0), held(1), held(2), held(3));
    }
  }
  factors.decode(negate);
  return factors;
}

void gather_sums(Sums& sums, const Registers& registers, const std::vector<Slot>& slots, Format format) {
  if (format == kF16) {
    return for_sums(sums, slots.size(), [&](u32 pair, auto place) {
      const auto row = registers.row<u32>(slots[pair]);
      for (u32 at = 0; at < 2 * kLanes; ++at) place(at / 8)[at % 8] = from_f16(row[at / 2] >> at % 2 * 16);
    });
  }
  vectorised([&] {
    for_sums(sums, slots.size() / 2, [&](std::size_t pair, auto place) {
      const auto* even = reinterpret_cast<const Quad*>(registers.row<u32>(slots[2 * pair]).words);
      const auto* odd = reinterpret_cast<const Quad*>(registers.row<u32>(slots[2 * pair + 1]).words);
      for (u32 quad = 0; quad < kQuads; ++quad) {
        const auto eight = __builtin_shufflevector(even[quad], odd[quad], 0, 4, 1, 5, 2, 6, 3, 7);
        std::memcpy(place(quad), &eight, sizeof eight);
      }
    });
  });
}

void scatter_sums(Sums& sums, Registers& registers, const std::vector<Slot>& slots, Format format) {
  if (format == kF16) {
    return for_sums(sums, slots.size(), [&](u32 pair, auto place) {
      registers.set<u32>(slots[pair], kAllLanes, [&](u32 lane) {
        const float* two = place(lane / 4) + std::size_t{lane} % 4 * 2;
        return to_f16(two[0]) | to_f16(two[1]) << 16;
      });
    });
  }
  vectorised([&] {
    for_sums(sums, slots.size() / 2, [&](std::size_t pair, auto place) {
      auto* even = reinterpret_cast<Quad*>(registers.target<u32>(slots[2 * pair]));
      auto* odd = reinterpret_cast<Quad*>(registers.target<u32>(slots[2 * pair + 1]));
      for (u32 quad = 0; quad < kQuads; ++quad) {
        const auto* eight = reinterpret_cast<const Quad*>(place(quad));
        const Quad low = eight[0], high = eight[1];
        even[quad] = __builtin_shufflevector(low, high, 0, 2, 4, 6);
        odd[quad] = __builtin_shufflevector(low, high, 1, 3, 5, 7);
      }
    });
  });
}

Factors SharedOperand::values(const SharedMemory& shared, Witness who, bool negate) const {
  Factors factors(type, rows);
  const Pieces pieces(*this);
  vectorised([&, addresses = pieces.all()] {
    shared.check_pieces(addresses, who);
    const auto piece = [&](u32 at) { return *reinterpret_cast<const Quad*>(shared.checked(addresses[at])); };
    if (is_padded(type) || (is_mn_major && is_narrow(type)))
      return gather_bytes(factors, shared, addresses, is_mn_major);
    if (!is_mn_major) {
      for (u32 row = 0; row < rows; row += 4) {
        for (u32 at = 2 * row; at < 2 * row + 2; ++at)
          put_transposed(factors, row, at % 2 * 4, piece(at), piece(at + 2), piece(at + 4), piece(at + 6));
      }
      return;
    }
    using Halves [[gnu::vector_size(kPiece)]] = u16;
    for (u32 word = 0; word < Factors::kWords; ++word) {
      for (u32 row = 0; type == FactorType::tf32 && row < rows; row += 4) {
        const Quad four = piece((word * rows + row) / 4);
        std::memcpy(&factors.word(row, word), &four, sizeof four);
      }
      for (u32 row = 0; type != FactorType::tf32 && row < rows; row += 8) {
        const u32 at = (2 * word * rows + row) / 8;
        const auto even = reinterpret_cast<Halves>(piece(at)), odd = reinterpret_cast<Halves>(piece(at + rows / 8));
        const auto eight = __builtin_shufflevector(even, odd, 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
        std::memcpy(&factors.word(row, word), &eight, sizeof eight);
      }
    }
  });
  factors.decode(negate);
  return factors;
}

void SharedOperand::note_read(SharedMemory& shared, const Accessor& who) const {
  const Pieces pieces(*this);
  if (!is_padded(type)) return shared.read_pieces(who, pieces.all());
  // Nothing need have written the padding.
  for (const u32 address : pieces.all()) {
    shared.read(who, address, 8);
    if (type != FactorType::e2m1) shared.read(who, address + 8, 4);
  }
}

std::string SharedOperand::form() const {
  return core::cat(is_mn_major ? "mn-major" : "k-major", " swizzle-",
                   matrix.swizzle_width == kPiece ? 0 : matrix.swizzle_width, matrix.has_wide_pieces ? "/32" : "");
}

}  // namespace warpvet::sim::isa
