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
/// A block of `link` has this many value channels.
inline constexpr int kLinkedValues = 8;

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

/// What the warps that invert I + L tell each other.
struct Erasures {
  /// Transposed blocks of L, and then of T. The padding spreads a fragment over all banks.
  alignas(16) float diagonal[kChunk / kBand][kBand][kBand + 4];
  /// The lower triangle of blocks, by rows, in two parts: L, with T on the diagonal.
  alignas(16) std::uint32_t blocks[10][2][32][4];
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
  float beta_by_value[kChunk];
  float first_gate[kMostBands];
  float diagonal[kChunk];  ///< Of M.
};

/// The same for a backward that is one kernel, with a share from each slab or band.
struct PairedSums {
  /// The states' parts of q . dq, k . de and k . c
  float query[2][kChunk], erased[2][kChunk], written[2][kChunk];
  /// Of M * (q k^T) below its diagonal, and of N * (k k^T).
  float rows[2][kChunk];
  float columns[2][kChunk / kBand][kChunk];
  float diagonal[kChunk];
  float beta_by_value[kMostBands][kChunk];
  float overlap[kMostBands];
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
  int record, result, pairs, inverse;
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

/// Long sequences are cut into segments, which blocks scan side by side. A cut is numbered by the stretch of `span`
/// chunks that it falls in, counted along all the tokens, so its number needs no sum over the sequences.
struct Cuts {
  int count;  ///< Zero if nothing is cut. Some numbers may have no cut.
  int span;   ///< Chunks in a segment.
  int least;  ///< A sequence of fewer chunks stays whole.
  // For each cut and head, in fp32.
  float* states;       ///< S^T, or dS^T
  float* transitions;  ///< P^T, where the segment that ends here maps S to P S + Z. Its diagonal, if nothing is erased.
};

inline constexpr int kNoCut = -1;

struct Segment {
  int sequence = 0;
  int first = 0;
  int chunks = -1;  ///< Negative if there is no such segment.
  int opening = kNoCut, closing = kNoCut;
};

struct Job {
  TensorMap q, k, v, g, b, w, d_o;
  /// dv holds dY between the reverse scan and `gradients`.
  TensorMap d_q, d_k, d_v, d_g, d_b;
  Problem problem;
  Outputs out;  ///< In the backward, their gradients.
  Operands d_in;
  Record record;
  Places places;
  Cuts cuts;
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
    const int sequence = problem.offsets == nullptr ? slot / first_slot(1)
                                                    : last_sequence([&](int at) { return first_slot(at) <= slot; });
    return chunk(sequence, index % problem.heads, slot - first_slot(sequence));
  }

  WARPVET_PORTABLE int chunks_of(int sequence) const { return (problem.span(sequence).length + kChunk - 1) / kChunk; }

  WARPVET_PORTABLE Segment segment(int sequence, int number) const {
    const int all = chunks_of(sequence);
    if (cuts.count == 0 || all < cuts.least) return number == 0 ? Segment{sequence, 0, all} : Segment{};
    const int first = number * cuts.span;
    if (first >= all) return {};
    const int closing = stretch_of(sequence) + number;
    const bool is_last = first + cuts.span >= all;
    return {sequence, first, is_last ? all - first : cuts.span, number == 0 ? kNoCut : closing - 1,
            is_last ? kNoCut : closing};
  }

  WARPVET_PORTABLE Segment segment_after(int cut) const {
    const int sequence = last_sequence([&](int at) { return stretch_of(at) <= cut; });
    const int number = cut + 1 - stretch_of(sequence);
    return number > 0 ? segment(sequence, number) : Segment{};
  }

  WARPVET_PORTABLE Segment segment_before(int cut) const {
    const Segment after = segment_after(cut);
    return after.chunks < 0 ? after : segment(after.sequence, after.first / cuts.span - 1);
  }

  WARPVET_PORTABLE float* state_at(int cut, int head) const {
    return cuts.states + (std::int64_t{cut} * problem.heads + head) * problem.key_size * problem.value_size;
  }

  WARPVET_PORTABLE int transition_size() const {
    return problem.key_size * (problem.erase == Erase::none ? 1 : problem.key_size);
  }

  WARPVET_PORTABLE float* transition_to(int cut, int head) const {
    return cuts.transitions + (std::int64_t{cut} * problem.heads + head) * transition_size();
  }

  /// Of the sequence's first token. The host cuts nothing unless all the tokens can be counted in 32 bits.
  WARPVET_PORTABLE int stretch_of(int sequence) const {
    const Span span = problem.span(sequence);
    return (span.batch * problem.tokens + span.first) / (cuts.span * kChunk);
  }

  /// The last of the leading sequences for which it holds, or else the first.
  template <class Holds>
  WARPVET_PORTABLE int last_sequence(Holds holds) const {
    int sequence = 0;
    for (int past = problem.sequences; past - sequence > 1;) {
      const int middle = sequence + (past - sequence) / 2;
      if (holds(middle)) {
        sequence = middle;
      } else {
        past = middle;
      }
    }
    return sequence;
  }
};

}  // namespace warpvet::recurrence::chunked
