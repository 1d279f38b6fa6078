// The gated linear recurrences, forward and backward, on a CUDA stream or on the host.
//
//   S_t = (I - k_t (b_t * k_t)^T) Diag(exp g_t) S_(t-1) + k_t (w_t * v_t)^T        o_t = S_t^T (scale q_t)
//
// B is the batch, T its tokens, H the heads of q and k, HV those of v (a multiple of H), and N the sequences.
// A wrong argument throws std::invalid_argument, and a failure of the CUDA driver std::runtime_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace warpvet::ops {

enum class DType : std::uint8_t { f64, f32, f16, bf16, i64, i32 };

/// The caller's memory. Strides are in elements, and none stand for dense rows.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::f32;
  std::vector<std::int64_t> shape = {};
  std::vector<std::int64_t> strides = {};
};

enum class Member : std::uint8_t {
  gdn2,              ///< g and b [B, T, HV, K], w [B, T, HV, V]
  kda,               ///< g [B, T, HV, K], beta [B, T, HV]
  gated_delta_rule,  ///< g and beta [B, T, HV]
  delta_rule,        ///< beta [B, T, HV]
  gla,               ///< g [B, T, HV, K]
  simple_gla,        ///< g [B, T, HV]
  linear_attn,
};

/// The inputs, or their gradients. A gradient that is left out is not written.
struct Inputs {
  std::optional<Tensor> q = {}, k = {};  ///< [B, T, H, K]
  std::optional<Tensor> v = {};          ///< [B, T, HV, V]
  std::optional<Tensor> g = {}, beta = {}, b = {}, w = {};
  std::optional<Tensor> a_log = {};            ///< [HV], with `activate_gate`.
  std::optional<Tensor> dt_bias = {};          ///< [HV] or [HV * K], as g is, with `activate_gate`.
  std::optional<Tensor> initial_state = {};    ///< [N, HV, K, V], or with `ssm_state_indices` a pool of any size.
  std::optional<Tensor> initial_key_sum = {};  ///< [N, 1, HV, K], with `normalize`.
};

/// The outputs, or their gradients. A forward that leaves o out finds only the states, and needs `normalize` off.
struct Outputs {
  std::optional<Tensor> o = {};  ///< [B, T, HV, V]
  std::optional<Tensor> final_state = {}, final_key_sum = {};
};

struct Options {
  std::optional<double> scale = {};  ///< K^-0.5 by default.
  bool l2norm = false;               ///< Of q and k.
  /// g becomes -exp(a_log) softplus(g + dt_bias), or lower_bound sigmoid(exp(a_log) (g + dt_bias)).
  bool activate_gate = false;
  std::optional<double> lower_bound = {};
  bool sigmoid_beta = false;
  bool double_beta = false;     ///< After the sigmoid, which allows negative eigenvalues.
  bool normalize = false;       ///< For linear_attn: o_t is divided by scale q_t . (the sum of k so far) + 1e-10.
  bool state_v_first = false;   ///< States are [N, HV, V, K].
  bool token_by_token = false;  ///< For decoding: it never takes the chunked kernels.
  bool for_backward = false;    ///< The forward saves what the backward needs.
  /// The forward saves its states too, which takes more memory and less time than working them out again.
  bool disable_recompute = false;
  bool batch_invariant = false;  ///< A sequence's bytes do not depend on the other sequences.
  /// The forward writes over `initial_state`, and takes no `final_state`. It has no backward.
  bool inplace_final_state = false;
};

inline constexpr int kHost = -1;

struct Call {
  Member member = Member::gdn2;
  Inputs inputs = {};
  std::optional<Tensor> cu_seqlens = {};  ///< N + 1 offsets into a batch of one. Without them N is B.
  Options options = {};
  int device = kHost;      ///< The GPU that holds every tensor. Its primary context is used.
  void* stream = nullptr;  ///< A cudaStream_t. Nothing waits for it.
  /// [N]: the slot of `initial_state` that each sequence has. One that is outside the pool reads as zeros, and is not
  /// written. With `token_by_token` it may be [N, tokens], for the state after each token, and a `final_state` is then
  /// [B * T, HV, K, V] in either case. There is no backward.
  std::optional<Tensor> ssm_state_indices = {};
  /// [N], with a slot for each token: a sequence starts from the state after this many of its last call's tokens.
  std::optional<Tensor> num_accepted_tokens = {};
};

/// On the call's device, each starting on 256 bytes. The backward takes `saved` as the forward left it.
struct Memory {
  std::span<std::byte> saved = {}, workspace = {};
};

std::size_t saved_bytes(const Call& call);
std::size_t forward_workspace_bytes(const Call& call, const Outputs& outputs);
std::size_t backward_workspace_bytes(const Call& call, const Outputs& d_outputs, const Inputs& d_inputs);

// No result may overlap an input, or another result. No two sequences may write one slot.
void forward(const Call& call, const Outputs& outputs, Memory memory = {});
void backward(const Call& call, const Outputs& d_outputs, const Inputs& d_inputs, Memory memory = {});

}  // namespace warpvet::ops
