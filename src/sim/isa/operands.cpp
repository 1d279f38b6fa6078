#include "sim/isa/operands.hpp"

#include "core/text.hpp"
#include "sim/isa/access.hpp"

namespace warpvet::sim::isa {
namespace {

u32 element_bytes(Format format) { return format == kTF32 ? 4 : 2; }

/// Calls `visit` with the address of each piece, and the term and row of its first element.
template <class Visit>
void for_pieces(const SharedOperand& it, Visit visit) {
  const u32 in_piece = kPiece / element_bytes(it.format);
  if (it.is_mn_major) {
    for (u32 term = 0; term < 2 * in_piece; ++term) {
      for (u32 row = 0; row < it.rows; row += in_piece)
        visit(it.matrix.mn_major((it.first + row) / in_piece, term), term, row);
    }
  } else {
    for (u32 row = 0; row < it.rows; ++row) {
      for (u32 piece = 0; piece < 2; ++piece) visit(it.matrix.k_major(it.first + row, piece), piece * in_piece, row);
    }
  }
}

std::array<Lanes<Cell>, 4> tabulate(Cell (*fragment)(u32 lane, u32 index)) {
  std::array<Lanes<Cell>, 4> cells;
  for (u32 at = 0; at < 4 * kLanes; ++at) cells[at / kLanes][at % kLanes] = fragment(at % kLanes, at / kLanes);
  return cells;
}

/// The layout of one 16 x 8 tile of the accumulator, which repeats along N, as indices into rows of `columns`.
std::array<Lanes<u32>, 4> accumulator_tile(std::size_t columns) {
  static const auto kCells = tabulate(accumulator_fragment);
  std::array<Lanes<u32>, 4> tile;
  for (u32 element = 0; element < 4; ++element) {
    std::ranges::transform(kCells[element], tile[element].begin(),
                           [&](Cell cell) { return static_cast<u32>(cell.row * columns + cell.column); });
  }
  return tile;
}

}  // namespace

Format take_factor_format(Decoder& decoder) {
  const Type type = decoder.type();
  if (type.count != 1 || (type.format != kF16 && type.format != kBF16 && type.format != kTF32)) decoder.unsupported();
  return type.format;
}

void put_word(Factors& factors, Cell cell, u32 word) {
  if (factors.format == kTF32) {
    factors.at(cell.column, cell.row) = word;
  } else {
    factors.at(2 * cell.column, cell.row) = word & 0xFFFF;
    factors.at(2 * cell.column + 1, cell.row) = word >> 16;
  }
}

void gather(Factors& factors, const Registers& registers, const std::vector<Slot>& slots, Side side) {
  static const std::array kFragments = {tabulate(a_fragment), tabulate(b_fragment)};
  u32* to = factors.data();
  const std::size_t columns = factors.columns;
  for (u32 word = 0; word < slots.size(); ++word) {
    const auto row = registers.row<u32>(slots[word]);
    const Lanes<Cell>& cells = kFragments[static_cast<std::size_t>(side)][word];
    if (factors.format == kTF32) {
      for (u32 lane = 0; lane < kLanes; ++lane) to[cells[lane].column * columns + cells[lane].row] = row[lane];
    } else {
      for (u32 lane = 0; lane < kLanes; ++lane) put_word(factors, cells[lane], row[lane]);
    }
  }
}

std::vector<float> gather_sums(const Registers& registers, const std::vector<Slot>& slots, Format format, u32 columns) {
  std::vector<float> sums(std::size_t{kWarpRows} * columns);
  const auto tile = accumulator_tile(columns);
  for (u32 element = 0; element < columns / 2; ++element) {
    float* to = &sums[std::size_t{element} / 4 * 8];
    const Lanes<u32>& places = tile[element % 4];
    if (format == kF16) {
      const auto row = registers.row<u32>(slots[element / 2]);
      for (u32 lane = 0; lane < kLanes; ++lane) to[places[lane]] = from_f16(row[lane] >> element % 2 * 16);
    } else {
      const auto row = registers.row<float>(slots[element]);
      for (u32 lane = 0; lane < kLanes; ++lane) to[places[lane]] = row[lane];
    }
  }
  return sums;
}

void scatter_sums(Registers& registers, const std::vector<Slot>& slots, Format format, const std::vector<float>& sums) {
  const auto tile = accumulator_tile(sums.size() / kWarpRows);
  const auto sum = [&, from = sums.data()](u32 lane, u32 element) {
    return from[tile[element % 4][lane] + element / 4 * 8];
  };
  for (u32 word = 0; word < slots.size(); ++word) {
    if (format == kF16) {
      registers.set<u32>(slots[word], kAllLanes,
                         [&](u32 lane) { return to_f16(sum(lane, 2 * word)) | to_f16(sum(lane, 2 * word + 1)) << 16; });
    } else {
      registers.set<float>(slots[word], kAllLanes, [&](u32 lane) { return sum(lane, word); });
    }
  }
}

Factors SharedOperand::values(const SharedMemory& shared, Witness who, bool negate) const {
  Factors factors(format, rows);
  const std::size_t step = is_mn_major ? 1 : rows;
  for_pieces(*this, [&](u32 address, u32 term, u32 row) {
    const std::byte* piece = shared.at(address, kPiece, who);
    u32* to = &factors.at(term, row);
    const auto spread = [&](const auto& elements) {
      for (std::size_t at = 0; at < elements.size(); ++at) to[at * step] = elements[at];
    };
    format == kTF32 ? spread(read_as<std::array<u32, 4>>(piece)) : spread(read_as<std::array<u16, 8>>(piece));
  });
  factors.decode(negate);
  return factors;
}

void SharedOperand::note_read(SharedMemory& shared, const Accessor& who) const {
  vectorised([&] { for_pieces(*this, [&](u32 address, u32, u32) { shared.read(who, address, kPiece); }); });
}

std::string SharedOperand::form() const {
  return core::cat(is_mn_major ? "mn-major" : "k-major", " swizzle-",
                   matrix.swizzle_width == kPiece ? 0 : matrix.swizzle_width, matrix.has_wide_pieces ? "/32" : "");
}

}  // namespace warpvet::sim::isa
