// The argument of every chunked kernel, and what they pass one another. Compiled for the host and for the GPU.
//
// In a chunk, G is the running sum of g, E = exp G, R = exp(G_last - G), e = b * k and D_ij = exp(G_i - G_j). S enters
// the chunk and S' leaves it.
#pragma once

#include "recurrence/problem.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::chunked {

inline constexpr int kChunk = 64;
/// Tiles are made of slabs: 64 rows of 128 bytes, which is 64 channels of 16 bits.
inline constexpr int kSlab = 64;
inline constexpr int kSlabBytes = 8192;
/// A warp works on this many rows of a product.
inline constexpr int kBand = 16;
inline constexpr int kMostKeys = 128;
inline constexpr int kMostBands = kMostKeys / kBand;
inline constexpr int kMostStages = 4;

enum class Direction : std::uint8_t { forward, reverse };

// Device code cannot index a std::array.
// NOLINTBEGIN(modernize-avoid-c-arrays)

/// All that is one number for a token. It multiplies sums in fp32, so that q and k enter products unrounded.
struct Factors {
  float query_norm[kChunk];  ///< 1 / |q|, or 1 without l2norm.
  float key_norm[kChunk];
  float log2_decay[kChunk];  ///< G / ln 2, for a scalar gate.
  float beta[kChunk];
  // The next three include E, E and R for a scalar gate.
  float reading[kChunk];   ///< scale / |q|
  float erasing[kChunk];   ///< 1 / |k|
  float writing[kChunk];   ///< 1 / |k|
  float decay[kMostKeys];  ///< E_last: one, or one for each channel.
};

/// L^T in fp32. The padding spreads a fragment over all banks.
struct Erasures {
  float column[kChunk][kChunk + 4];
};

/// What the warps that prepare a chunk tell each other of 16 channels.
struct BlockExchange {
  alignas(16) std::uint32_t keys[kChunk / kBand][32][4];
  float decay[kChunk / kBand][kBand];
};

/// The sums over channels that the gradients need, a share from each warp.
struct TokenSums {
  float query_dot[kMostBands][kChunk];
  float key_dot[kMostBands][kChunk];
  float beta[kMostBands][kChunk];
  float gate_step[kMostBands][kChunk];
  float beta_by_value[2][kChunk];
  float first_gate[kMostBands];
  float diagonal[kChunk];  ///< Of M.
};

// NOLINTEND(modernize-avoid-c-arrays)

/// What `prepare` leaves for a chunk, in bytes from the start of its Factors. A scan takes it in one copy.
struct Record {
  int pairs;    ///< A
  int inverse;  ///< T^T
  // For a gate on each channel: q * E, e * E (k * E for a scalar beta) and k * R.
  int reading, erasing, writing;
  int bytes;
};

/// Offsets in shared memory. Each kernel has its own, and in a scan the tiles' are within a stage.
struct Places {
  int q, k, g, b, v, w, d_o, d_y, u, state, d_state;
  int record, result;
  int erasures, exchange, pair_gradients, token_sums, barriers;
  int stages, stage_bytes;
  int bytes;
};

struct Chunk {
  std::int64_t index;
  int sequence, head, batch;
  int first;  ///< Token.
  int rows;   ///< Zero or less where a slot is unused.
};

struct Job {
  TensorMap q, k, v, g, b, w, d_o, d_y;
  Problem problem;
  Outputs out;  ///< In the backward, their gradients.
  Operands d_in;
  Record record;
  Places places;
  /// Of V, in a block of a scan.
  int slabs;
  /// Slots times heads.
  std::int64_t chunks;
  // One for each chunk. A forward that will have no backward keeps the records alone.
  char* records;
  char* states;    ///< S^T
  char* updates;   ///< U^T
  char* d_states;  ///< dS'^T
  int* spoiled;

  WARPVET_PORTABLE int state_bytes() const { return problem.key_size * problem.value_size * 2; }
  WARPVET_PORTABLE int update_bytes() const { return kChunk * problem.value_size * 2; }
  WARPVET_PORTABLE char* record_of(const Chunk& chunk) const { return records + chunk.index * record.bytes; }

  /// Each sequence may waste a slot, so that its place needs no sum over the others.
  WARPVET_PORTABLE int first_slot(int sequence) const {
    if (problem.offsets == nullptr) return sequence * ((problem.tokens + kChunk - 1) / kChunk);
    return problem.offsets[sequence] / kChunk + sequence;
  }

  WARPVET_PORTABLE Chunk chunk(int sequence, int head, int number) const {
    const Span span = problem.span(sequence);
    const int left = number < 0 ? 0 : span.length - number * kChunk;
    const std::int64_t index = std::int64_t{first_slot(sequence) + number} * problem.heads + head;
    return {index, sequence, head, span.batch, span.first + number * kChunk, left < kChunk ? left : kChunk};
  }

  WARPVET_PORTABLE Chunk chunk(int index) const {
    const int slot = index / problem.heads;
    int sequence = 0;
    if (problem.offsets == nullptr) {
      sequence = slot / first_slot(1);
    } else {
      for (int past = problem.sequences; past - sequence > 1;) {
        const int middle = sequence + (past - sequence) / 2;
        if (first_slot(middle) <= slot) {
          sequence = middle;
        } else {
          past = middle;
        }
      }
    }
    return chunk(sequence, index % problem.heads, slot - first_slot(sequence));
  }
};

}  // namespace warpvet::recurrence::chunked
