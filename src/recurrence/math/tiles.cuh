// The two layouts of a tile of 64 rows, as warps and as tensor cores address them.
#pragma once

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::chunked {

/// A slab in shared memory as a product's operand, whose 64 terms are its rows or its columns.
template <bool kTermsAreRows>
struct Operand {
  u32 tile;
  u32 block_bytes, leading, stride;
  bool is_swizzled;
  u32 within = 0;

  /// Sixteen of the terms.
  WARPVET_DEVICE Operand operator[](int block) const {
    return {tile, block_bytes, leading, stride, is_swizzled, block * block_bytes};
  }

  /// The bits that wgmma's descriptor and tcgen05's have in common.
  WARPVET_DEVICE u64 fields() const {
    const u32 low = tile / 16 + within / 16 + (leading / 16 << 16);
    return u64{stride / 16} << 32 | low;
  }
};

/// As TMA leaves the user's tensors: slabs of 128-byte rows, whose 16-byte pieces are swizzled.
struct Swizzled {
  u32 address;

  WARPVET_DEVICE u32 byte(u32 row, u32 column_byte) const {
    return address + column_byte / 128 * kSlabBytes + row * 128 + (column_byte % 128 ^ row % 8 * 16);
  }
  WARPVET_DEVICE u32 at(u32 row, u32 column) const { return byte(row, 2 * column); }
  WARPVET_DEVICE Swizzled slab(int index) const { return {address + index * kSlabBytes}; }
  WARPVET_DEVICE Operand<false> columns() const { return {address, 32, 16, 1024, true}; }
  WARPVET_DEVICE Operand<true> rows() const { return {address, 2048, kSlabBytes, 1024, true}; }
};

/// Our own tiles: 8 x 8 blocks of 128 bytes, a column of them after another. One register of a warp is one block, so
/// fragments go to global memory in whole lines with no staging.
struct Blocked {
  u32 address;

  WARPVET_DEVICE static u32 within(u32 row, u32 column) { return column / 8 * 1024 + row * 16 + column % 8 * 2; }
  WARPVET_DEVICE u32 at(u32 row, u32 column) const { return address + within(row, column); }
  WARPVET_DEVICE Blocked slab(int index) const { return {address + index * kSlabBytes}; }
  WARPVET_DEVICE Operand<false> columns() const { return {address, 2048, 1024, 128, false}; }
  WARPVET_DEVICE Operand<true> rows() const { return {address, 256, 128, 1024, false}; }
};

/// Of a tile in shared memory.
template <int kSlabs>
WARPVET_DEVICE Swizzled view(const SwizzledTile<kSlabs>& tile) {
  return {shared_address(&tile)};
}

template <int kSlabs>
WARPVET_DEVICE Blocked view(const BlockedTile<kSlabs>& tile) {
  return {shared_address(&tile)};
}

/// A slab's value channels as a product's terms. They are the columns of the user's tensors, and the rows of ours.
WARPVET_DEVICE Operand<false> value_terms(Swizzled slab) { return slab.columns(); }
WARPVET_DEVICE Operand<true> value_terms(Blocked slab) { return slab.rows(); }

/// Into a Blocked tile in any memory. Rows and columns count blocks of sixteen, here and below.
WARPVET_DEVICE void store_blocked(char* tile, int row, int column, const Packed& packed) {
  char* corner = tile + Blocked::within(kBand * row, kBand * column) + 4 * lane();
  WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
    *reinterpret_cast<u32*>(corner + Blocked::within(at % 2 * 8, at / 2 * 8)) = packed.word[at];
  }
}

WARPVET_DEVICE void store_blocked(char* tile, int row, const Strip<Packed>& strip) {
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) store_blocked(tile, row, block, strip[block]);
}

template <class Tile>
WARPVET_DEVICE u32 address_for_rows(Tile tile, int row, int column) {
  const u32 in_first_rows = tile.at(lane() % 16, kBand * column + lane() / 16 * 8);
  return in_first_rows + tile.at(kBand * row, 0) - tile.address;
}

template <class Tile>
WARPVET_DEVICE void store(Tile tile, int row, int column, const Packed& packed) {
  if constexpr (kArchitecture == Architecture::sm80) {
    WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
      const u32 in_first_rows = tile.at(Fragment::row(0), kBand * column + Fragment::column(2 * at));
      shared<u32>(in_first_rows + tile.at(kBand * row + at % 2 * 8, 0) - tile.address) = packed.word[at];
    }
  } else {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address_for_rows(tile, row, column)),
        "r"(packed.word[0]), "r"(packed.word[1]), "r"(packed.word[2]), "r"(packed.word[3])
        : "memory");
  }
}

template <class Tile>
WARPVET_DEVICE void store(Tile tile, int row, const Strip<Packed>& strip) {
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) store(tile, row, block, strip[block]);
}

template <class Tile>
WARPVET_DEVICE Packed load(Tile tile, int row, int column) {
  Packed packed;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(packed.word[0]), "=r"(packed.word[1]), "=r"(packed.word[2]), "=r"(packed.word[3])
               : "r"(address_for_rows(tile, row, column))
               : "memory");
  return packed;
}

template <class Tile>
WARPVET_DEVICE u32 address_for_transposing(Tile tile, int row, int column) {
  const u32 in_first_rows = tile.at(lane() % 8 + lane() / 16 * 8, kBand * column + (lane() & 8));
  return in_first_rows + tile.at(kBand * row, 0) - tile.address;
}

template <class Tile>
WARPVET_DEVICE Packed load_transposed(Tile tile, int row, int column) {
  Packed packed;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(packed.word[0]), "=r"(packed.word[1]), "=r"(packed.word[2]), "=r"(packed.word[3])
               : "r"(address_for_transposing(tile, row, column))
               : "memory");
  return packed;
}

// The same two for a right operand of `multiply`, which needs its words 0 and 2 in neighbouring registers.
template <class Tile>
WARPVET_DEVICE Packed load_right(Tile tile, int row, int column) {
  Packed packed;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %2, %1, %3}, [%4];"
               : "=r"(packed.word[0]), "=r"(packed.word[1]), "=r"(packed.word[2]), "=r"(packed.word[3])
               : "r"(address_for_transposing(tile, row, column))
               : "memory");
  return packed;
}

template <class Tile>
WARPVET_DEVICE Packed load_right_transposed(Tile tile, int row, int column) {
  Packed packed;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %2, %1, %3}, [%4];"
               : "=r"(packed.word[0]), "=r"(packed.word[1]), "=r"(packed.word[2]), "=r"(packed.word[3])
               : "r"(address_for_rows(tile, row, column))
               : "memory");
  return packed;
}

WARPVET_DEVICE Packed transposed(const Packed& packed) {
  Packed result;
  WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
                 : "=r"(result.word[at])
                 : "r"(packed.word[at % 2 * 2 + at / 2]));
  }
  return result;
}

WARPVET_DEVICE void store_transposed(Swizzled tile, int row, int column, const Packed& packed) {
  if constexpr (kArchitecture == Architecture::sm80) {
    store(tile, row, column, transposed(packed));
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     address_for_transposing(tile, row, column)),
                 "r"(packed.word[0]), "r"(packed.word[1]), "r"(packed.word[2]), "r"(packed.word[3])
                 : "memory");
  }
}

/// A band of channels as rows, with all the chunk's tokens as columns.
WARPVET_DEVICE Strip<Packed> load_band(Swizzled tile, int band) {
  return strip_of([&](int block) { return load_transposed(tile, block, band); });
}

}  // namespace warpvet::recurrence::chunked
