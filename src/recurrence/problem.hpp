// One call of the recurrence, as the kernels see it. Compiled for the host and for the GPU.
//
//   S_t = (I - k_t (b_t * k_t)^T) Diag(exp g_t) S_(t-1) + k_t (w_t * v_t)^T        o_t = S_t^T (scale q_t)
#pragma once

#include "core/dtype.hpp"

namespace warpvet::recurrence {

/// g is zero, one number for each token and head, or one for each channel of k.
enum class Gate : std::uint8_t { none, scalar, channel };
/// b = 0 and w = 1; b = w = beta; or b for each channel of k, and w for each channel of v.
enum class Erase : std::uint8_t { none, scalar, channel };

/// l2norm(x) = x / sqrt(|x|^2 + this).
inline constexpr float kNormEpsilon = 1e-6F;

/// A [batch, token, head, channel] tensor whose channels are adjacent. Strides are in elements.
struct Rows {
  void* data = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t token_stride = 0;
  std::int64_t head_stride = 0;

  template <class T>
  WARPVET_PORTABLE T* at(std::int64_t batch, std::int64_t token, std::int64_t head) const {
    return static_cast<T*>(data) + batch * batch_stride + token * token_stride + head * head_stride;
  }
};

/// The tokens of one sequence.
struct Span {
  int batch;
  int first;
  int length;
};

/// The inputs, or their gradients. q, k, v, and b and w for each channel have the problem's dtype; g and a scalar beta,
/// which stands in b, are fp32 and already activated.
struct Operands {
  Rows q, k, v, g, b, w;
  /// Dense fp32 [sequence, value head, K, V], or [.., V, K]. Null for zeros, or for a gradient that is not wanted.
  float* initial_state = nullptr;
  float* initial_key_sum = nullptr;  ///< The same, of [sequence, value head, K], for a back end that normalises.
};

/// The outputs, or their gradients.
struct Outputs {
  Rows o;
  /// Null if it is not wanted, or for a gradient of zeros.
  float* final_state = nullptr;
  float* final_key_sum = nullptr;
};

struct Problem {
  Gate gate = Gate::none;
  Erase erase = Erase::none;
  core::DType dtype = core::DType::bf16;
  /// Of db on each channel, in a backward. It has its token's decay, so float16 may lack the range that the caller's
  /// has.
  core::DType d_b_dtype = core::DType::bf16;
  bool normalises = false;  ///< q and k go through l2norm first.
  bool state_v_first = false;
  bool keeps_states = false;        ///< The forward saves them for the backward, which otherwise works them out again.
  bool is_batch_invariant = false;  ///< No choice that changes a sequence's bytes may depend on the other sequences.
  float scale = 1;

  int batches = 0;
  int tokens = 0;  ///< In one batch.
  int sequences = 0;
  int key_heads = 0;  ///< Of q and k. The rest have `heads`, and so have the gradients of q and k.
  int heads = 0;
  /// 2^32 over the heads that share q and k, rounded up. A division would hold up every load.
  std::uint64_t group_reciprocal = 0;
  int key_size = 0;
  int value_size = 0;
  /// sequences + 1 offsets into one batch, which never fall and lie in [0, tokens]. If null, a sequence is a batch.
  const int* offsets = nullptr;

  Operands in;

  /// Exact, since there are under 2^16 heads.
  WARPVET_PORTABLE int key_head(int head) const {
    return static_cast<int>(static_cast<std::uint32_t>(head) * group_reciprocal >> 32U);
  }

  WARPVET_PORTABLE Span span(int sequence) const {
    if (offsets == nullptr) return {sequence, 0, tokens};
    return {0, offsets[sequence], offsets[sequence + 1] - offsets[sequence]};
  }

  WARPVET_PORTABLE std::int64_t state_index(int sequence, int head, int key, int value) const {
    const int within = state_v_first ? value * key_size + key : key * value_size + value;
    return (std::int64_t{sequence} * heads + head) * key_size * value_size + within;
  }
};

}  // namespace warpvet::recurrence
