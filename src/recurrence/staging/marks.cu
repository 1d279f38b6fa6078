// mark: puts NaN wherever the token recurrence has a result that is not finite.
//
// A sum or product with a non-finite value is never finite. So which results are spoiled follows from which inputs are,
// and the others do not depend on those inputs at all. The chunked kernels have found the others, by reading zero for
// each non-finite input. A result that is not finite all the same has overflowed, and its head is left to the token
// kernels.
//
// The names are those of backends/portable/backward.cu. A block takes a head, a warp a token, and a lane a piece of
// eight channels. It first finds when each row and column of S and dS is spoiled, and then goes over the results.
#include "recurrence/device/shared_memory.cuh"
#include "recurrence/staging/jobs.hpp"

namespace warpvet::recurrence::staging {
namespace {

/// A bit for each channel of a piece, set where it is not finite.
using Mask = u32;
constexpr Mask kWholePiece = 0xFF;
constexpr int kNever = 0x7FFFFFF0;
constexpr int kScreened = 8;
constexpr u32 kNaN = 0x7FFFFFFF;

WARPVET_DEVICE Mask whole_if(bool condition) { return condition ? kWholePiece : 0; }
WARPVET_DEVICE bool in_any_lane(Mask mask) { return __any_sync(kAllLanes, mask != 0); }

WARPVET_DEVICE u32 exponents_of(core::DType dtype) { return dtype == core::DType::bf16 ? 0x7F807F80 : 0x7C007C00; }

WARPVET_DEVICE Mask non_finite(uint4 halves, core::DType dtype) {
  const u32 exponents = exponents_of(dtype);
  const u32 words[] = {halves.x, halves.y, halves.z, halves.w};
  Mask mask = 0;
  WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
    const u32 clear = ~words[at] & exponents;
    mask |= (Mask{(clear & 0xFFFF) == 0} | Mask{clear >> 16 == 0} << 1) << 2 * at;
  }
  return mask;
}

/// A gate of minus infinity is a decay of zero, and spoils nothing.
WARPVET_DEVICE bool spoils_as_gate(float g) { return !(g < INFINITY); }

WARPVET_DEVICE Mask spoiling_gates(float4 low, float4 high) {
  const float gates[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  Mask mask = 0;
  WARPVET_UNROLLED (int at = 0; at < kPieceChannels; ++at) mask |= Mask{spoils_as_gate(gates[at])} << at;
  return mask;
}

/// The step of a scan at which something is first spoiled.
struct Onset {
  int step;

  WARPVET_DEVICE void note(bool is_spoiled, int at) {
    if (is_spoiled) atomicMin(&step, at);
  }
};

/// Of eight rows or columns of a state.
struct Lines {
  Onset whole[kPieceChannels];
  Mask at_start;  ///< Those with a spoiled element in the state that the scan starts from.

  WARPVET_DEVICE void note(Mask mask, int step) {
    if (mask == 0) return;
    WARPVET_UNROLLED (int at = 0; at < kPieceChannels; ++at) whole[at].note((mask >> at & 1) != 0, step);
  }

  WARPVET_DEVICE Mask whole_by(int step) const {
    Mask mask = 0;
    WARPVET_UNROLLED (int at = 0; at < kPieceChannels; ++at) mask |= Mask{whole[at].step <= step} << at;
    return mask;
  }
};
static_assert(2 * sizeof(Lines) == kMarkBytesAPiece);

/// What is spoiled in S, or in dS, whose steps run from the last token to the first. An erasure spreads a spoiled
/// element over its column: in S at once, and in dS a step later.
struct Spread {
  Lines rows[32];
  Onset any_row, any_column;  ///< Whole, by an input of its own.
  Onset every_column;         ///< By an erasure.
  Onset from_start;           ///< Columns that were spoiled at the start become whole.
  Onset any_at_start;

  WARPVET_DEVICE bool has_whole_column(int step) const {
    return min(any_column.step, min(every_column.step, from_start.step)) <= step;
  }

  WARPVET_DEVICE bool has_all_columns(int step) const { return min(any_row.step, every_column.step) <= step; }

  /// Those of this lane's rows that have a spoiled element.
  WARPVET_DEVICE Mask spoiled_rows(int step) const {
    return rows[lane()].whole_by(step) | rows[lane()].at_start | whole_if(has_whole_column(step));
  }

  WARPVET_DEVICE Mask spoiled_columns(const Lines& columns, int step) const {
    return columns.whole_by(step) | columns.at_start | whole_if(has_all_columns(step));
  }

  WARPVET_DEVICE bool has_any(int step) const {
    return has_whole_column(step) || has_all_columns(step) || any_at_start.step != kNever;
  }
};

/// What is not finite among a token's inputs.
struct KeyFaults {
  Mask q = 0, k = 0, g = 0, b = 0;
  bool beta = false;
};

struct ValueFaults {
  Mask v = 0, w = 0, d_o = 0;
};

struct Survey {
  Spread state, d_state;
  Onset from_first, from_last;  ///< The outermost tokens with a fault, counted from each end.
  int needs_tokens;
};

class Head {
 public:
  WARPVET_DEVICE Head(const MarkJob& job, int state, Survey& survey)
      : job_(job),
        problem_(job.problem),
        sequence_(state / problem_.heads),
        head_(state % problem_.heads),
        span_(problem_.span(sequence_)),
        survey_(survey),
        columns_(&shared_storage<Lines>()),
        d_columns_(columns_ + value_pieces()) {}

  /// By the whole block. Returns whether the token kernels must redo the head.
  WARPVET_DEVICE bool mark() {
    clear();
    __syncthreads();
    for (int first = kScreened * warp(); first < span_.length; first += kScreened * kMarkingWarps) {
      for (u32 suspects = screen(first); suspects != 0; suspects &= suspects - 1)
        survey_token(first + (__ffs(suspects) - 1) / 4);
    }
    survey_start(problem_.in.initial_state, survey_.state, columns_, 0);
    if (job_.is_backward) survey_start(job_.out.final_state, survey_.d_state, d_columns_, 1);
    __syncthreads();
    for (int token = warp(); token < span_.length && !job_.has_only_states; token += kMarkingWarps) {
      const bool has_faults = token >= survey_.from_first.step && reversed(token) >= survey_.from_last.step;
      if (job_.is_backward) {
        mark_gradients(token, has_faults);
      } else {
        mark_output(token, has_faults);
      }
    }
    if (job_.is_backward) {
      mark_end(job_.out.final_state, job_.d_in.initial_state, survey_.d_state, d_columns_, span_.length);
    } else {
      mark_end(problem_.in.initial_state, job_.out.final_state, survey_.state, columns_, span_.length - 1);
    }
    if (needs_tokens_) atomicOr(&survey_.needs_tokens, 1);
    __syncthreads();
    const bool needs_tokens = survey_.needs_tokens != 0;
    __syncthreads();
    return needs_tokens;
  }

 private:
  WARPVET_DEVICE void clear() {
    const auto reset = [](Lines& lines) {
      for (Onset& onset : lines.whole) onset.step = kNever;
      lines.at_start = 0;
    };
    for (int piece = threadIdx.x; piece < 2 * value_pieces(); piece += blockDim.x) reset(columns_[piece]);
    if (warp() >= 2) return;
    Spread& spread = warp() == 0 ? survey_.state : survey_.d_state;
    reset(spread.rows[lane()]);
    if (lane() != 0) return;
    spread.any_row = spread.any_column = spread.every_column = spread.from_start = spread.any_at_start = {kNever};
    if (warp() != 0) return;
    survey_.from_first = survey_.from_last = {kNever};
    survey_.needs_tokens = 0;
  }

  /// A quick look at some tokens, with four lanes to each. Bit 4 i is set if token i may have a fault.
  WARPVET_DEVICE u32 screen(int first) const {
    const Operands& in = problem_.in;
    const int token = min(first + lane() / 4, span_.length - 1);
    // Adding one to an exponent of all ones carries into the sign's place.
    u32 carries = 0;
    const auto look = [&](const void* row, int pieces, u32 exponents, u32 signs) {
      const u32 ones = exponents & ~(exponents << 1);
      const auto carried = [&](u32 word) { return (word & exponents) + ones; };
#pragma unroll 4
      for (int piece = lane() % 4; piece < pieces; piece += 4) {
        const uint4 words = static_cast<const uint4*>(row)[piece];
        carries |= (carried(words.x) | carried(words.y) | carried(words.z) | carried(words.w)) & signs;
      }
    };
    const auto look_at_halves = [&](const Rows& rows, int head, int channels) {
      look(at<std::uint16_t>(rows, token, head), channels / kPieceChannels, exponents_of(problem_.dtype), 0x80008000);
    };
    look_at_halves(in.q, problem_.key_head(head_), problem_.key_size);
    look_at_halves(in.k, problem_.key_head(head_), problem_.key_size);
    look_at_halves(in.v, head_, problem_.value_size);
    if (job_.is_backward) look_at_halves(job_.out.o, head_, problem_.value_size);
    if (problem_.erase == Erase::channel) {
      look_at_halves(in.b, head_, problem_.key_size);
      look_at_halves(in.w, head_, problem_.value_size);
    }
    if (problem_.gate == Gate::channel)
      look(at<float>(in.g, token, head_), problem_.key_size / 4, 0x7F800000, 0x80000000);
    const float g = problem_.gate == Gate::scalar ? *at<float>(in.g, token, head_) : 0;
    const float beta = problem_.erase == Erase::scalar ? *at<float>(in.b, token, head_) : 0;
    const bool is_suspect = carries != 0 || spoils_as_gate(g) || !isfinite(beta);
    const u32 lanes = __ballot_sync(kAllLanes, is_suspect && first + lane() / 4 < span_.length);
    return (lanes | lanes >> 1 | lanes >> 2 | lanes >> 3) & 0x11111111;
  }

  WARPVET_DEVICE void survey_token(int token) {
    Spread &state = survey_.state, &d_state = survey_.d_state;
    const int step = reversed(token);
    const KeyFaults keys = key_faults(token);
    Mask written = 0, read = 0;
    for (int piece = lane(); piece < value_pieces(); piece += 32) {
      const ValueFaults values = value_faults(token, piece);
      columns_[piece].note(values.v | values.w, token);
      d_columns_[piece].note(values.d_o, step);
      written |= values.v | values.w;
      read |= values.d_o;
    }
    if (!in_any_lane(keys.q | keys.k | keys.g | keys.b | written | read | Mask{keys.beta})) return;
    const Mask after_step = keys.g | (erases() ? keys.k | keys.b : 0);
    state.rows[lane()].note(keys.g | keys.k, token);
    d_state.rows[lane()].note(keys.q, step);
    d_state.rows[lane()].note(after_step, step + 1);
    const bool q = in_any_lane(keys.q), k = in_any_lane(keys.k), g = in_any_lane(keys.g), b = in_any_lane(keys.b);
    const bool is_written = in_any_lane(written), is_read = in_any_lane(read);
    if (lane() != 0) return;
    survey_.from_first.note(true, token);
    survey_.from_last.note(true, step);
    state.any_row.note(k || g, token);
    state.any_column.note(is_written, token);
    d_state.any_row.note(q, step);
    d_state.any_row.note(g || (erases() && (k || b)), step + 1);
    d_state.any_column.note(is_read, step);
    if (!erases()) return;
    state.every_column.note(k || g || b || keys.beta, token);
    d_state.every_column.note(q || k || keys.beta, step + 1);
    d_state.every_column.note(g || b, step + 2);
  }

  WARPVET_DEVICE void survey_start(const float* states, Spread& spread, Lines* columns, int first_erasure) const {
    if (states == nullptr) return;
    for_elements([&](int key, int value, std::int64_t index) {
      if (isfinite(states[index])) return;
      atomicOr(&spread.rows[key / kPieceChannels].at_start, 1U << key % kPieceChannels);
      atomicOr(&columns[value / kPieceChannels].at_start, 1U << value % kPieceChannels);
      spread.any_at_start.note(true, 0);
      spread.from_start.note(erases(), first_erasure);
    });
  }

  WARPVET_DEVICE void mark_end(const float* start, float* end, const Spread& spread, const Lines* columns, int step) {
    if (end == nullptr) return;
    for_elements([&](int key, int value, std::int64_t index) {
      const Lines& column = columns[value / kPieceChannels];
      const int whole = min(spread.rows[key / kPieceChannels].whole[key % kPieceChannels].step,
                            min(column.whole[value % kPieceChannels].step, spread.every_column.step));
      const bool has_spread = spread.from_start.step <= step && (column.at_start >> value % kPieceChannels & 1) != 0;
      mark_float(end[index], whole <= step || has_spread || (start != nullptr && !isfinite(start[index])));
    });
  }

  WARPVET_DEVICE void mark_output(int token, bool has_faults) {
    const Mask query = whole_if(has_faults && in_any_lane(key_faults(token).q));
    for (int piece = lane(); piece < value_pieces(); piece += 32)
      mark_piece(job_.out.o, token, piece, survey_.state.spoiled_columns(columns_[piece], token) | query);
  }

  WARPVET_DEVICE void mark_gradients(int token, bool has_faults) {
    const Spread &state = survey_.state, &d_state = survey_.d_state;
    const Operands& d_in = job_.d_in;
    const int step = reversed(token);
    const KeyFaults keys = has_faults ? key_faults(token) : KeyFaults{};
    const bool k = in_any_lane(keys.k);
    Mask written = 0, read = 0;
    for (int piece = lane(); piece < value_pieces(); piece += 32) {
      const ValueFaults values = has_faults ? value_faults(token, piece) : ValueFaults{};
      const Mask d_u = d_state.spoiled_columns(d_columns_[piece], step) | whole_if(k);
      mark_piece(d_in.v, token, piece, d_u | values.w | whole_if(keys.beta));
      if (problem_.erase == Erase::channel) mark_piece(d_in.w, token, piece, d_u | values.v);
      written |= values.v;
      read |= values.d_o;
    }
    const bool v = in_any_lane(written), d_u = d_state.has_any(step) || k;
    const Mask own = whole_if(has_keys());
    const Mask decayed = (state.spoiled_rows(token - 1) | keys.g) & own;
    const Mask d_rows = d_state.spoiled_rows(step);
    const Mask d_eraser = erases() ? decayed | whole_if(d_u || keys.beta) : 0;
    const Mask d_g = (decayed | d_rows | d_eraser | keys.b) & own;
    const auto through_l2norm = [&](Mask gradient, Mask input) {
      return problem_.normalises ? whole_if(in_any_lane((gradient | input) & own)) : gradient;
    };
    const Mask d_q = through_l2norm(state.spoiled_rows(token) | whole_if(in_any_lane(read)), keys.q);
    const Mask update = whole_if(erases() ? state.has_whole_column(token) : v);
    const Mask d_k = through_l2norm(d_rows | update | d_eraser | keys.b, keys.k);
    const bool d_beta = in_any_lane(decayed) || d_u || v, d_scalar_g = in_any_lane(d_g);
    if (lane() == 0 && problem_.erase == Erase::scalar) mark_float(*at<float>(d_in.b, token, head_), d_beta);
    if (lane() == 0 && problem_.gate == Gate::scalar) mark_float(*at<float>(d_in.g, token, head_), d_scalar_g);
    if (!has_keys()) return;
    mark_piece(d_in.q, token, lane(), d_q);
    mark_piece(d_in.k, token, lane(), d_k);
    if (problem_.erase == Erase::channel) mark_piece(d_in.b, problem_.d_b_dtype, token, lane(), d_eraser);
    if (problem_.gate == Gate::channel) mark_gates(token, d_g);
  }

  WARPVET_DEVICE KeyFaults key_faults(int token) {
    const Operands& in = problem_.in;
    // All are read before any is looked at, so that the reads overlap.
    uint4 q{}, k{}, b{};
    float4 low{}, high{};
    float beta = 0;
    if (has_keys()) {
      q = piece_of(in.q, token, lane(), problem_.key_head(head_));
      k = piece_of(in.k, token, lane(), problem_.key_head(head_));
      if (problem_.erase == Erase::channel) b = piece_of(in.b, token, lane(), head_);
      if (problem_.gate == Gate::scalar) low.x = *at<float>(in.g, token, head_);
      if (problem_.gate == Gate::channel) {
        low = gates_of(in.g, token)[0];
        high = gates_of(in.g, token)[1];
      }
    }
    if (problem_.erase == Erase::scalar) beta = *at<float>(in.b, token, head_);
    KeyFaults faults{non_finite(q, problem_.dtype), non_finite(k, problem_.dtype),
                     problem_.gate == Gate::scalar ? whole_if(spoils_as_gate(low.x)) : spoiling_gates(low, high),
                     non_finite(b, problem_.dtype), !isfinite(beta)};
    if (problem_.normalises) {
      faults.q = normalised(faults.q, q);
      faults.k = normalised(faults.k, k);
    }
    return faults;
  }

  /// l2norm spreads a NaN over its row. It turns the rest of an infinity's row into zeros, which the chunked kernels
  /// did not read. That shows only where nothing is erased.
  WARPVET_DEVICE Mask normalised(Mask faults, uint4 halves) {
    if (!in_any_lane(faults)) return 0;
    const u32 infinity = problem_.dtype == core::DType::bf16 ? 0x7F80 : 0x7C00;
    const auto has_nan = [&](u32 word) { return Mask{(word & 0x7FFF) > infinity || (word >> 16 & 0x7FFF) > infinity}; };
    const bool is_nan = in_any_lane(has_nan(halves.x) | has_nan(halves.y) | has_nan(halves.z) | has_nan(halves.w));
    needs_tokens_ |= !is_nan && !erases();
    return whole_if(has_keys());
  }

  WARPVET_DEVICE ValueFaults value_faults(int token, int piece) const {
    const uint4 v = piece_of(problem_.in.v, token, piece, head_);
    const uint4 w = problem_.erase == Erase::channel ? piece_of(problem_.in.w, token, piece, head_) : uint4{};
    const uint4 d_o = job_.is_backward ? piece_of(job_.out.o, token, piece, head_) : uint4{};
    return {non_finite(v, problem_.dtype), non_finite(w, problem_.dtype), non_finite(d_o, problem_.dtype)};
  }

  WARPVET_DEVICE void mark_piece(const Rows& rows, int token, int piece, Mask mask) {
    mark_piece(rows, problem_.dtype, token, piece, mask);
  }

  WARPVET_DEVICE void mark_piece(const Rows& rows, core::DType dtype, int token, int piece, Mask mask) {
    uint4& place = piece_of(rows, token, piece, head_);
    const uint4 found = mask == kWholePiece ? uint4{} : place;
    needs_tokens_ |= (non_finite(found, dtype) & ~mask) != 0;
    const auto marked = [&](u32 word, int at) {
      return word | ((mask >> at & 1) != 0 ? 0x7FFF : 0) | ((mask >> at & 2) != 0 ? 0x7FFF0000 : 0);
    };
    if (mask != 0) place = {marked(found.x, 0), marked(found.y, 2), marked(found.z, 4), marked(found.w, 6)};
  }

  WARPVET_DEVICE void mark_gates(int token, Mask mask) {
    float4* place = gates_of(job_.d_in.g, token);
    float4 found[2] = {};
    WARPVET_UNROLLED (int half = 0; half < 2 && mask != kWholePiece; ++half) found[half] = place[half];
    WARPVET_UNROLLED (int half = 0; half < 2; ++half) {
      const Mask four = mask >> 4 * half;
      mark_float(found[half].x, (four & 1) != 0);
      mark_float(found[half].y, (four & 2) != 0);
      mark_float(found[half].z, (four & 4) != 0);
      mark_float(found[half].w, (four & 8) != 0);
      if (mask != 0) place[half] = found[half];
    }
  }

  WARPVET_DEVICE void mark_float(float& result, bool is_spoiled) {
    if (is_spoiled) {
      result = __uint_as_float(kNaN);
    } else {
      needs_tokens_ |= !isfinite(result);
    }
  }

  template <class Visit>
  WARPVET_DEVICE void for_elements(Visit visit) const {
    const int inner = problem_.state_v_first ? problem_.key_size : problem_.value_size;
    const std::int64_t first = problem_.state_index(sequence_, head_, 0, 0);
    for (int element = threadIdx.x; element < problem_.key_size * problem_.value_size; element += blockDim.x) {
      const int row = element / inner, column = element % inner;
      visit(problem_.state_v_first ? column : row, problem_.state_v_first ? row : column, first + element);
    }
  }

  template <class T>
  WARPVET_DEVICE T* at(const Rows& rows, int token, int head) const {
    return rows.at<T>(span_.batch, span_.first + token, head);
  }

  WARPVET_DEVICE uint4& piece_of(const Rows& rows, int token, int piece, int head) const {
    return reinterpret_cast<uint4*>(at<std::uint16_t>(rows, token, head))[piece];
  }

  WARPVET_DEVICE float4* gates_of(const Rows& rows, int token) const {
    return reinterpret_cast<float4*>(at<float>(rows, token, head_)) + 2 * lane();
  }

  WARPVET_DEVICE static int warp() { return threadIdx.x / 32; }
  WARPVET_DEVICE int reversed(int token) const { return span_.length - 1 - token; }
  WARPVET_DEVICE int value_pieces() const { return problem_.value_size / kPieceChannels; }
  WARPVET_DEVICE bool has_keys() const { return lane() * kPieceChannels < problem_.key_size; }
  WARPVET_DEVICE bool erases() const { return problem_.erase != Erase::none; }

  const MarkJob& job_;
  const Problem& problem_;
  int sequence_, head_;
  Span span_;
  Survey& survey_;
  Lines *columns_, *d_columns_;
  bool needs_tokens_ = false;
};

}  // namespace

extern "C" __global__ void __launch_bounds__(32 * kMarkingWarps, 1) mark(const __grid_constant__ MarkJob job) {
  __shared__ Survey survey;
  const int states = job.problem.sequences * job.problem.heads;
  if (!job.spoiled.any()) {
    for (int state = blockIdx.x * blockDim.x + threadIdx.x; state < states; state += gridDim.x * blockDim.x)
      job.overflowed[state] = 0;
    return;
  }
  for (int state = blockIdx.x; state < states; state += gridDim.x) {
    const bool needs_tokens = job.spoiled.has(state) && Head(job, state, survey).mark();
    if (threadIdx.x == 0) job.overflowed[state] = needs_tokens;
  }
}

}  // namespace warpvet::recurrence::staging
