// token_decode: a few tokens of each sequence, at the speed at which its state can be read and written.
//
//   P = Diag(exp g) S      u = w*v - P^T (b*k), or beta (v - P^T k), or v      S' = P + k u^T
//   o = P^T q + (q . k) u, with the scale in q, so that a token needs only one sum over the keys
//
// A block has all the keys of 32 columns of one state, in registers. It starts to read them and the token together, so
// that a step waits for memory once. Each warp brings its own inputs to shared memory, with any l2norm or activation.
//
//   q and v, k and w, exp g, b | each thread's share of P^T (b*k) and P^T q | u and o | S'
#include "recurrence/backends/portable/elements.cuh"
#include "recurrence/decoding/job.hpp"
#include "recurrence/device/warps.cuh"

namespace warpvet::recurrence::decoding {
namespace {

using portable::warp_sum;

/// A lane's every 32nd channel of an input. Nothing is made of the bits until `widen`, so that all reads overlap.
template <int kCount>
struct Fetched {
  u32 bits[kCount] = {};

  WARPVET_DEVICE void fetch(const Input& input, int batch, int token, int head, int first_channel) {
    const int channel = first_channel + lane();
    head = static_cast<int>(static_cast<u32>(head) * input.group_reciprocal >> 32);
    const char* from = input.data + batch * input.batch_bytes + token * input.token_bytes + head * input.head_bytes +
                       channel * input.channel_bytes;
    const auto read = [&]<class T>(T) {
      WARPVET_UNROLLED (int at = 0; at < kCount; ++at, from += 32 * input.channel_bytes) {
        if (channel + 32 * at < input.channels) bits[at] = __ldg(reinterpret_cast<const T*>(from));
      }
    };
    if (input.dtype == core::DType::f32) return read(u32{});
    read(std::uint16_t{});
  }

  WARPVET_DEVICE float widen(const Input& input, int at) const {
    if (input.dtype == core::DType::f16) return __half2float(__ushort_as_half(static_cast<std::uint16_t>(bits[at])));
    return __uint_as_float(bits[at] << (input.dtype == core::DType::f32 ? 0 : 16));
  }
};

struct Run {
  float at[kRun];
};

/// Eight lanes have 128 neighbouring bytes, and the next 128 are soon wanted too. Memory gives both faster as one.
WARPVET_DEVICE Run load_run(const float* from) {
  Run run;
  asm volatile("ld.global.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(run.at[0]), "=f"(run.at[1]), "=f"(run.at[2]), "=f"(run.at[3])
               : "l"(from));
  return run;
}

// The compiler would split these stores.
WARPVET_DEVICE void store_run(float* to, const Run& run) {
  __stwb(reinterpret_cast<float4*>(to), {run.at[0], run.at[1], run.at[2], run.at[3]});
}

template <class Half>
WARPVET_DEVICE void store_run(Half* to, const Run& run) {
  const auto bits = [&](int at) { return u32{core::bit_cast<std::uint16_t>(static_cast<Half>(run.at[at]))}; };
  __stwb(reinterpret_cast<uint2*>(to), {bits(0) | bits(1) << 16, bits(2) | bits(3) << 16});
}

/// `kIsStep` is for one token of each sequence, and plain states. Its arithmetic is the same, in far less code.
template <int kKeys, bool kIsValueFirst, bool kIsStep>
class Decoder {
 public:
  WARPVET_DEVICE explicit Decoder(const Job& job)
      : job_(job), sequence_(job.first_sequence + blockIdx.z), reader_(static_cast<Reader>(warp_index())) {}

  WARPVET_DEVICE void run() {
    __shared__ Shared shared;
    if constexpr (kIsStep) return run_step(shared);
    if (sequence_ == job_.sequences) return clear_unused_rows();
    span_ = job_.offsets == nullptr
                ? Span{sequence_, 0, job_.tokens}
                : Span{0, job_.offsets[sequence_], job_.offsets[sequence_ + 1] - job_.offsets[sequence_]};
    const int slot = job_.entering.view.data == nullptr ? kNoSlot : job_.slots.entering(sequence_);
    if (job_.gate_activation.curve != Curve::identity) a_log_.fetch(job_.a_log, 0, 0, head(), -lane());
    fetch_token(0);
    // An empty sequence in a pool is padding, whose slot may be another's.
    if (span_.length > 0 || job_.leaving == Leaving::by_sequence) read_state(slot);
    // An empty sequence has one turn, which passes its state on.
    int step = 0;
#pragma unroll 1
    do {
      const int leaving = slot_after(step);
      if (step < span_.length) write_o(shared.tokens[step & 1], shared, advance(step, shared), index_of_o(step));
      write_state(leaving);
    } while (++step < span_.length);
  }

 private:
  static constexpr int kRuns = kKeys * kTileValues / kRun / kThreads;
  static constexpr int kKeysALane = kKeys / 32;
  /// The threads that have a share of each column, and the columns of which each has one.
  static constexpr int kShares = kIsValueFirst ? 8 : 16;
  static constexpr int kColumns = kIsValueFirst ? 2 : kRun;

  struct alignas(16) Token {
    float q[kKeys], k[kKeys], decay[kKeys], b[kKeys];  ///< b is one where it has no channels.
    float v[kTileValues], w[kTileValues];
    float beta;
  };

  /// The padding spreads a warp's shares over all banks.
  using Shares = float[kShares][kTileValues + kRun];

  struct Shared {
    Token tokens[2];
    alignas(16) Shares recalled, read;
  };

  WARPVET_DEVICE void run_step(Shared& shared) {
    span_ = {sequence_, 0, 1};
    read_state(job_.slots.entering(sequence_));
    if (job_.gate_activation.curve != Curve::identity) a_log_.fetch(job_.a_log, 0, 0, head(), -lane());
    fetch_token(0);
    const int leaving = slot_after(0);
    float* left = first_plain_run(job_.left.view, leaving == kNoSlot ? 0 : leaving);
    std::int64_t o_index = index_of_o(0);
    // This has them worked out while the reads are under way, and not where they are used.
    asm volatile("" : "+l"(left), "+l"(o_index));
    const float u = advance(0, shared);
    if (leaving != kNoSlot) for_plain_runs(left, [](const Run& run, float* to) { store_run(to, run); });
    write_o(shared.tokens[0], shared, u, o_index);
  }

  WARPVET_DEVICE static int head() { return blockIdx.y; }
  WARPVET_DEVICE static int first_value() { return blockIdx.x * kTileValues; }

  // Of an element of a run. Eight lanes have 128 neighbouring bytes of an fp32 state.
  WARPVET_DEVICE static int key_of(int run, int at) {
    return kIsValueFirst ? run / 2 * 32 + threadIdx.x % 8 * kRun + at : run * 16 + threadIdx.x / 8;
  }

  WARPVET_DEVICE static int value_of(int run, int at) {
    return kIsValueFirst ? run % 2 * 16 + threadIdx.x / 8 : threadIdx.x % 8 * kRun + at;
  }

  WARPVET_DEVICE bool has_value(int value) const { return first_value() + value < job_.value_size; }
  WARPVET_DEVICE bool has(int run, int at) const {
    return key_of(run, at) < job_.key_size && has_value(value_of(run, at));
  }
  WARPVET_DEVICE const Input& input(int which) const { return job_.inputs[static_cast<int>(reader_)][which]; }
  WARPVET_DEVICE bool reads_values() const { return reader_ <= Reader::k_and_w; }

  WARPVET_DEVICE void fetch_token(int step) {
    if (step >= span_.length) return;
    first_.fetch(input(0), span_.batch, span_.first + step, head(), 0);
    if (input(1).channels > 0)
      second_.fetch(input(1), span_.batch, span_.first + step, head(), reads_values() ? first_value() : 0);
  }

  /// Gives the u of this lane's column.
  WARPVET_DEVICE float advance(int step, Shared& shared) {
    Token& token = shared.tokens[step & 1];
    publish(token);
    fetch_token(step + 1);
    __syncthreads();
    decay_and_read(token, shared);
    __syncthreads();
    const float v = token.v[lane()], recalled = total(shared.recalled);
    const float u = job_.erase == Erase::none     ? v
                    : job_.erase == Erase::scalar ? token.beta * (v - recalled)
                                                  : fmaf(token.w[lane()], v, -recalled);
    add_update(token, u);
    return u;
  }

  WARPVET_DEVICE std::int64_t index_of_o(int step) const {
    return job_.o.index(span_.batch, span_.first + step, head(), first_value() + lane());
  }

  WARPVET_DEVICE void write_o(const Token& token, const Shared& shared, float u, std::int64_t index) const {
    if (reader_ != Reader::b) return;
    float overlap = 0;
    WARPVET_UNROLLED (int at = 0; at < kKeysALane; ++at)
      overlap = fmaf(token.q[32 * at + lane()], token.k[32 * at + lane()], overlap);
    const float o = fmaf(warp_sum(overlap), u, total(shared.read));
    if (kIsStep || has_value(lane())) portable::store(job_.o, index, o);
  }

  WARPVET_DEVICE void publish(Token& token) const {
    float own[kKeysALane];
    WARPVET_UNROLLED (int at = 0; at < kKeysALane; ++at) own[at] = first_.widen(input(0), at);
    if (reads_values()) {
      const bool is_query = reader_ == Reader::q_and_v;
      float factor = is_query ? job_.scale : 1, squares = 0;
      WARPVET_UNROLLED (int at = 0; at < kKeysALane; ++at) squares = fmaf(own[at], own[at], squares);
      if (job_.normalises) factor *= rsqrtf(warp_sum(squares) + kNormEpsilon);
      WARPVET_UNROLLED (int at = 0; at < kKeysALane; ++at)
        (is_query ? token.q : token.k)[32 * at + lane()] = own[at] * factor;
      (is_query ? token.v : token.w)[lane()] = second_.widen(input(1), 0);
    } else if (reader_ == Reader::b) {
      WARPVET_UNROLLED (int at = 0; at < kKeysALane; ++at)
        token.b[32 * at + lane()] = job_.erase == Erase::channel ? own[at] : 1;
      if (lane() == 0) token.beta = job_.beta_activation(own[0]);
    } else {
      if (job_.gate_activation.curve != Curve::identity) [[unlikely]]
        activate(own);
      const float first = __shfl_sync(kAllLanes, own[0], 0);
      WARPVET_UNROLLED (int at = 0; at < kKeysALane; ++at) {
        const float decay = expf(job_.gate == Gate::channel ? own[at] : first);
        token.decay[32 * at + lane()] = 32 * at + lane() < job_.key_size ? decay : 1;
      }
    }
  }

  WARPVET_DEVICE void activate(float (&g)[kKeysALane]) const {
    Activation<float> activation = job_.gate_activation;
    activation.rate = expf(a_log_.widen(job_.a_log, 0));
    WARPVET_UNROLLED (int at = 0; at < kKeysALane; ++at) {
      activation.bias = second_.widen(input(1), at);
      if (at == 0 || job_.gate == Gate::channel) g[at] = activation(g[at]);
    }
  }

  /// S becomes P, and this thread leaves its shares of the two sums.
  WARPVET_DEVICE void decay_and_read(const Token& token, Shared& shared) {
    float recalled[kColumns] = {}, read[kColumns] = {};
    for_elements([&](int run, int at) {
      const int key = key_of(run, at), column = kIsValueFirst ? run % 2 : at;
      const float decayed = state_[run].at[at] *= token.decay[key];
      recalled[column] = fmaf(token.b[key] * token.k[key], decayed, recalled[column]);
      read[column] = fmaf(token.q[key], decayed, read[column]);
    });
    const int share = kIsValueFirst ? threadIdx.x % 8 : threadIdx.x / 8;
    WARPVET_UNROLLED (int column = 0; column < kColumns; ++column) {
      shared.recalled[share][value_of(column, column)] = recalled[column];
      shared.read[share][value_of(column, column)] = read[column];
    }
  }

  /// For this lane's column.
  WARPVET_DEVICE static float total(const Shares& shares) {
    float even = shares[0][lane()], odd = shares[1][lane()];
    WARPVET_UNROLLED (int share = 2; share < kShares; share += 2) {
      even += shares[share][lane()];
      odd += shares[share + 1][lane()];
    }
    return even + odd;
  }

  /// Each lane gives the u of its column.
  WARPVET_DEVICE void add_update(const Token& token, float u) {
    float own[kColumns];
    WARPVET_UNROLLED (int column = 0; column < kColumns; ++column)
      own[column] = __shfl_sync(kAllLanes, u, value_of(column, column));
    for_elements([&](int run, int at) {
      state_[run].at[at] = fmaf(token.k[key_of(run, at)], own[kIsValueFirst ? run % 2 : at], state_[run].at[at]);
    });
  }

  WARPVET_DEVICE int slot_after(int step) const {
    if (job_.leaving == Leaving::by_sequence) return step + 1 >= span_.length ? sequence_ : kNoSlot;
    if (span_.length == 0) return kNoSlot;
    if (job_.leaving == Leaving::by_token) return span_.batch * job_.tokens + span_.first + step;
    return job_.slots.after(sequence_, step, span_.length);
  }

  /// Of a run, from this thread's first.
  WARPVET_DEVICE static std::int64_t offset_of(const View& view, int run, std::int64_t inner_stride) {
    if (kIsValueFirst) return run % 2 * 16 * view.strides[2] + run / 2 * 32 * inner_stride;
    return run * 16 * view.strides[2];
  }

  WARPVET_DEVICE static std::int64_t first_index(const View& view, int slot) {
    const u32 key = key_of(0, 0), value = first_value() + value_of(0, 0);
    return view.index(static_cast<u32>(slot), blockIdx.y, kIsValueFirst ? value : key, kIsValueFirst ? key : value);
  }

  WARPVET_DEVICE u32 plain_row() const { return kIsValueFirst ? kKeys : job_.value_size; }

  WARPVET_DEVICE float* first_plain_run(const View& view, int slot) const {
    const u32 key = key_of(0, 0), value = first_value() + value_of(0, 0);
    return static_cast<float*>(view.data) + static_cast<u32>(slot) * view.strides[0] + blockIdx.y * view.strides[1] +
           (kIsValueFirst ? value * plain_row() + key : key * plain_row() + value);
  }

  /// A step of a small batch is as long as its instructions, and most of those would be guards and strides.
  template <class Visit>
  WARPVET_DEVICE void for_plain_runs(float* first, Visit visit) {
    const u32 row = plain_row();
    WARPVET_UNROLLED (int run = 0; run < kRuns; ++run)
      visit(state_[run], first + (kIsValueFirst ? run % 2 * 16 * row + run / 2 * 32 : run * 16 * row));
  }

  WARPVET_DEVICE void read_state(int slot) {
    const View& view = job_.entering.view;
    if (slot == kNoSlot) return;
    if (kIsStep || job_.entering.is_plain) [[likely]] {
      return for_plain_runs(first_plain_run(view, slot), [](Run& run, const float* from) { run = load_run(from); });
    }
    const std::int64_t first = first_index(view, slot);
    if (!job_.entering.has_runs) [[unlikely]] {
      return for_scattered(view, first, [&](float& element, std::int64_t index) {
        element = portable::load(view.data, view.dtype, index);
      });
    }
    with_type(view.dtype, [&]<class T>(T) {
      struct alignas(kRun * sizeof(T)) Given {
        T at[kRun];
      } runs[kRuns] = {};
      WARPVET_UNROLLED (int run = 0; run < kRuns; ++run) {
        const T* from = static_cast<const T*>(view.data) + first + offset_of(view, run, 1);
        if (has(run, 0)) runs[run] = *reinterpret_cast<const Given*>(from);
      }
      for_elements([&](int run, int at) { state_[run].at[at] = static_cast<float>(runs[run].at[at]); });
    });
  }

  WARPVET_DEVICE void write_state(int slot) {
    const View& view = job_.left.view;
    if (slot == kNoSlot || view.data == nullptr) return;
    if (job_.left.is_plain) [[likely]]
      return for_plain_runs(first_plain_run(view, slot), [](const Run& run, float* to) { store_run(to, run); });
    const std::int64_t first = first_index(view, slot);
    if (!job_.left.has_runs) [[unlikely]] {
      return for_scattered(view, first, [&](const float& element, std::int64_t index) {
        portable::store(view.data, view.dtype, index, element);
      });
    }
    with_type(view.dtype, [&]<class T>(T) {
      WARPVET_UNROLLED (int run = 0; run < kRuns; ++run) {
        if (has(run, 0)) store_run(static_cast<T*>(view.data) + first + offset_of(view, run, 1), state_[run]);
      }
    });
  }

  /// For a state whose runs are not whole. The run in hand is always the first, so that this rare loop stays short.
  template <class Visit>
  WARPVET_DEVICE void for_scattered(const View& view, std::int64_t first, Visit visit) {
#pragma unroll 1
    for (int run = 0; run < kRuns; ++run) {
      Run own = state_[0];
      WARPVET_UNROLLED (int at = 0; at < kRun; ++at) {
        if (has(run, at)) visit(own.at[at], first + offset_of(view, run, view.strides[3]) + at * view.strides[3]);
      }
      WARPVET_UNROLLED (int later = 1; later < kRuns; ++later) state_[later - 1] = state_[later];
      state_[kRuns - 1] = own;
    }
  }

  WARPVET_DEVICE void clear_unused_rows() {
    const int begin = job_.offsets[0], end = job_.offsets[job_.sequences];
    for (int row = begin == 0 ? end : 0; row < job_.tokens; row = row + 1 == begin ? end : row + 1) {
      if (threadIdx.x < kTileValues && has_value(lane()))
        portable::store(job_.o, job_.o.index(0, row, head(), first_value() + lane()), 0);
      if (job_.leaving != Leaving::by_token) continue;
      for_scattered(job_.left.view, first_index(job_.left.view, row),
                    [&](float&, std::int64_t index) { portable::store(job_.left.view, index, 0); });
    }
  }

  template <class Visit>
  WARPVET_DEVICE static void with_type(core::DType dtype, Visit visit) {
    if (dtype == core::DType::f32) return visit(float{});
    if (dtype == core::DType::f16) return visit(__half{});
    visit(__nv_bfloat16{});
  }

  template <class Visit>
  WARPVET_DEVICE static void for_elements(Visit visit) {
    WARPVET_UNROLLED (int index = 0; index < kRuns * kRun; ++index) visit(index / kRun, index % kRun);
  }

  const Job& job_;
  int sequence_;
  Reader reader_;
  Span span_{};
  Fetched<kKeysALane> first_, second_;
  Fetched<1> a_log_;
  Run state_[kRuns] = {};
};

}  // namespace

#define WARPVET_DECODER(name, blocks, ...)                                                               \
  extern "C" __global__ __launch_bounds__(kThreads, blocks) void name(const __grid_constant__ Job job) { \
    Decoder<__VA_ARGS__>(job).run();                                                                     \
  }

#define WARPVET_DECODERS(keys, blocks, step_blocks, v_first_step_blocks)    \
  WARPVET_DECODER(token_decode_##keys, blocks, keys, false, false)          \
  WARPVET_DECODER(token_decode_##keys##_v_first, blocks, keys, true, false) \
  WARPVET_DECODER(token_step_##keys, step_blocks, keys, false, true)        \
  WARPVET_DECODER(token_step_##keys##_v_first, v_first_step_blocks, keys, true, true)

// Of each kernel, the most blocks that fit on a multiprocessor with hardly a spill.
WARPVET_DECODERS(64, 8, 8, 8)
WARPVET_DECODERS(128, 5, 8, 6)
WARPVET_DECODERS(256, 3, 4, 4)

}  // namespace warpvet::recurrence::decoding
