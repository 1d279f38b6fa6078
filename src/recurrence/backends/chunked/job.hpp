// The argument of every chunked kernel. Compiled for the host and for the GPU.
#pragma once

#include "recurrence/head_flags.hpp"
#include "recurrence/math/layouts.hpp"
#include "recurrence/tensor_map.hpp"

namespace warpvet::recurrence::chunked {

/// A block of `link` has this many value channels.
inline constexpr int kLinkedValues = 8;
inline constexpr int kJoiningThreads = 256;

struct Chunk {
  std::int64_t index;
  int sequence, head, batch;
  int first;  ///< Token.
  int rows;   ///< Zero or less where a slot is unused, or its head is not taken.
  /// TMA pads a box with zeros past the end of a batch, but cannot see where a packed sequence ends, nor scrub.
  bool goes_by_tma;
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
  /// In a backward, the forward's transitions, for sequences of `forward_least` chunks or more. dS crosses a segment by
  /// the transpose of the same P. Null if there are none.
  const float* forward_transitions;
  int forward_least;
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
  TensorMap d_q, d_k, d_v, d_g, d_b, d_w, d_y;
  Problem problem;
  Outputs out;  ///< In the backward, their gradients.
  Operands d_in;
  /// Holds dY between the reverse scan and `gradients`. It is dv's own memory, unless several parts of K read it.
  Rows d_y_rows;
  Cuts cuts;
  /// With their padding. So are all the states here.
  int key_slabs, value_slabs;
  /// Of V, in a block of a scan.
  int slabs;
  /// A scan gives O, or dY.
  bool has_results;
  /// A scan that has no results finds each segment's Z and P, and otherwise finds the states again for a backward.
  bool summarises;
  /// The blocks of a summary that find P and not Z, for each segment and head.
  int transition_blocks;
  /// Slots times heads.
  std::int64_t chunks;
  // One for each chunk, or null where none is to be written.
  void* records;
  char* states;    ///< S^T, as a Blocked tile of 64 values by K for each slab of V
  char* updates;   ///< U^T
  char* d_states;  ///< dS'^T
  PartSums* part_sums;
  HeadFlags spoiled, scrubbed;  ///< As in Buffers.

  WARPVET_PORTABLE bool scrubs() const { return scrubbed.exists(); }
  WARPVET_PORTABLE bool is_idle() const { return scrubs() && !scrubbed.any(); }
  WARPVET_PORTABLE bool takes(int sequence, int head) const {
    return !scrubs() || scrubbed.has(sequence * problem.heads + head);
  }

  WARPVET_PORTABLE int keys() const { return key_slabs * kSlab; }
  WARPVET_PORTABLE int state_size() const { return keys() * value_slabs * kSlab; }
  WARPVET_PORTABLE int state_bytes() const { return 2 * state_size(); }
  WARPVET_PORTABLE int update_bytes() const { return value_slabs * kSlabBytes; }

  /// The blocks of a scan that share out so many slabs.
  WARPVET_PORTABLE int blocks_for(int count) const { return (count + slabs - 1) / slabs; }

  /// Each sequence may waste a slot, so that its place needs no sum over the others.
  WARPVET_PORTABLE int first_slot(int sequence) const {
    if (problem.offsets == nullptr) return sequence * ((problem.tokens + kChunk - 1) / kChunk);
    return problem.offsets[sequence] / kChunk + sequence;
  }

  WARPVET_PORTABLE Chunk chunk(int sequence, int head, int number) const {
    const Span span = problem.span(sequence);
    const int left = number < 0 ? 0 : span.length - number * kChunk;
    const std::int64_t index = std::int64_t{first_slot(sequence) + number} * problem.heads + head;
    const int rows = left < kChunk ? left : kChunk;
    const bool goes_by_tma = !scrubs() && (rows == kChunk || problem.offsets == nullptr);
    return {index, sequence, head, span.batch, span.first + number * kChunk, rows, goes_by_tma};
  }

  WARPVET_PORTABLE Chunk chunk(int index) const {
    const int slot = index / problem.heads;
    const int sequence = problem.offsets == nullptr ? slot / first_slot(1)
                                                    : last_sequence([&](int at) { return first_slot(at) <= slot; });
    const int head = index % problem.heads;
    return chunk(sequence, head, takes(sequence, head) ? slot - first_slot(sequence) : -1);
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
    return cuts.states + (std::int64_t{cut} * problem.heads + head) * state_size();
  }

  WARPVET_PORTABLE int transition_size() const { return keys() * (problem.erase == Erase::none ? 1 : keys()); }

  WARPVET_PORTABLE float* transition_to(int cut, int head) const {
    return cuts.transitions + (std::int64_t{cut} * problem.heads + head) * transition_size();
  }

  WARPVET_PORTABLE bool has_forward_transitions(int sequence) const {
    return cuts.forward_transitions != nullptr && chunks_of(sequence) >= cuts.forward_least;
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
