#include "recurrence/plan/call.hpp"

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "core/float_format.hpp"
#include "core/text.hpp"

namespace warpvet::recurrence {
namespace {

using core::cat;
using core::Shape;

/// Kernels count tokens and blocks in an int, and add to them.
constexpr std::int64_t kMostTokens = 2'000'000'000;
constexpr std::int64_t kMostHeads = 65535;
constexpr std::int64_t kMostChannels = 1 << 14;
constexpr std::int64_t kMostStates = 1 << 27;

static_assert(static_cast<int>(ops::DType::bf16) == static_cast<int>(core::DType::bf16) &&
              static_cast<int>(ops::DType::i32) == static_cast<int>(core::DType::i32));

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw core::UsageError(cat(parts...));
}

core::DType dtype_of(const ops::Tensor& tensor) { return static_cast<core::DType>(tensor.dtype); }
std::string_view dtype_name(const ops::Tensor& tensor) { return core::kDTypeNames.at(static_cast<int>(tensor.dtype)); }

std::string show(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += cat(text.empty() ? "" : ", ", size);
  return "[" + text + "]";
}

void check_form(std::string_view name, const ops::Tensor& tensor) {
  const auto is_negative = [](std::int64_t value) { return value < 0; };
  if (std::ranges::any_of(tensor.shape, is_negative))
    refuse(name, " must have no negative size, and has shape ", show(tensor.shape));
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size())
    refuse(name, " must have a stride for each of ", show(tensor.shape), ", and has ", show(tensor.strides));
}

void check_floats(std::string_view name, const ops::Tensor& tensor) {
  check_form(name, tensor);
  if (!core::is_float(dtype_of(tensor)))
    refuse(name, " must be bfloat16, float16, float32 or float64, and is ", dtype_name(tensor));
}

struct Expected {
  std::string letters;
  Shape shape;
};

void check_shape(std::string_view name, const MaybeTensor& tensor, const Expected& expected) {
  if (!tensor) return;
  check_floats(name, *tensor);
  if (tensor->shape != expected.shape)
    refuse(name, " must have shape ", expected.letters, " = ", show(expected.shape), ", and has ", show(tensor->shape));
}

const Shape& four_sizes(std::string_view name, const MaybeTensor& tensor, std::string_view letters) {
  if (!tensor) refuse(name, " must be a tensor of shape ", letters, ", and is missing");
  check_floats(name, *tensor);
  if (tensor->shape.size() != 4) refuse(name, " must have shape ", letters, ", and has ", show(tensor->shape));
  return tensor->shape;
}

int bounded(std::string_view what, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most) refuse(what, " must be from ", least, " to ", most, ", and is ", value);
  return static_cast<int>(value);
}

Expected each_head(const Problem& p) { return {"[B, T, HV]", {p.batches, p.tokens, p.heads}}; }
Expected each_key(const Problem& p) { return {"[B, T, HV, K]", {p.batches, p.tokens, p.heads, p.key_size}}; }
Expected each_value(const Problem& p) { return {"[B, T, HV, V]", {p.batches, p.tokens, p.heads, p.value_size}}; }
Expected key_sums(const Problem& p) { return {"[N, 1, HV, K]", {p.sequences, 1, p.heads, p.key_size}}; }

Expected states(const Problem& p, std::string_view letter, std::int64_t count) {
  if (p.state_v_first) return {cat("[", letter, ", HV, V, K]"), {count, p.heads, p.value_size, p.key_size}};
  return {cat("[", letter, ", HV, K, V]"), {count, p.heads, p.key_size, p.value_size}};
}

void check_integers(std::string_view name, const ops::Tensor& table) {
  check_form(name, table);
  if (table.dtype != ops::DType::i32 && table.dtype != ops::DType::i64)
    refuse(name, " must be int32 or int64, and is ", dtype_name(table));
}

void check_table(const ops::Tensor& table) {
  check_integers("cu_seqlens", table);
  if (table.shape.size() != 1 || table.shape[0] == 0)
    refuse("cu_seqlens must have shape [N + 1], and has ", show(table.shape));
}

void read_sizes(const ops::Call& call, Problem& problem) {
  const ops::Inputs& in = call.inputs;
  const Shape& q = four_sizes("q", in.q, "[B, T, H, K]");
  four_sizes("k", in.k, "[B, T, H, K]");
  const Shape& v = four_sizes("v", in.v, "[B, T, HV, V]");
  problem.batches = bounded("the batch size B", q[0], 0, kMostStates);
  problem.tokens = bounded("the length T", q[1], 0, kMostTokens);
  problem.key_heads = bounded("the number of heads H", q[2], 1, kMostHeads);
  problem.key_size = bounded("the head size K", q[3], 1, kMostChannels);
  problem.heads = bounded("the number of value heads HV", v[2], 1, kMostHeads);
  problem.value_size = bounded("the head size V", v[3], 1, kMostChannels);
  check_shape("k", in.k, {"[B, T, H, K]", q});
  check_shape("v", in.v, each_value(problem));
  if (problem.heads % problem.key_heads != 0)
    refuse("v must have a multiple of q's ", problem.key_heads, " heads, and has ", problem.heads);
  problem.group_reciprocal = std::uint64_t{UINT32_MAX} / (problem.heads / problem.key_heads) + 1;
  problem.sequences = problem.batches;
  if (call.cu_seqlens) {
    check_table(*call.cu_seqlens);
    if (q[0] != 1) refuse("with cu_seqlens the batch size must be 1, and is ", q[0]);
    problem.sequences = bounded("the number of sequences N", call.cu_seqlens->shape[0] - 1, 0, kMostStates);
  }
  bounded("the number of states N * HV", std::int64_t{problem.sequences} * problem.heads, 0, kMostStates);
}

void check_gates(const ops::Call& call, const Problem& problem, std::string_view member) {
  const auto check = [&](std::string_view name, const MaybeTensor& tensor, bool is_needed, const Expected& expected) {
    if (is_needed && !tensor) refuse(member, " needs ", name, " of shape ", expected.letters, ", and got none");
    if (!is_needed && tensor) refuse(member, " takes no ", name, ", and got one");
    check_shape(name, tensor, expected);
  };
  const ops::Inputs& in = call.inputs;
  check("g", in.g, problem.gate != Gate::none, problem.gate == Gate::channel ? each_key(problem) : each_head(problem));
  check("beta", in.beta, problem.erase == Erase::scalar, each_head(problem));
  check("b", in.b, problem.erase == Erase::channel, each_key(problem));
  check("w", in.w, problem.erase == Erase::channel, each_value(problem));
  const Expected heads{"[HV]", {problem.heads}};
  const Expected channels{"[HV * K]", {std::int64_t{problem.heads} * problem.key_size}};
  check_shape("A_log", in.a_log, heads);
  check_shape("dt_bias", in.dt_bias, problem.gate == Gate::channel ? channels : heads);
}

void check_options(const ops::Call& call, std::string_view member) {
  const ops::Options& options = call.options;
  const ops::Inputs& in = call.inputs;
  if (options.activate_gate && !in.g) refuse("the gate's activation needs g, and ", member, " has none");
  if (!options.activate_gate && (in.a_log || in.dt_bias || options.lower_bound))
    refuse("A_log, dt_bias and lower_bound need the gate's activation, which is off");
  if (options.lower_bound && !(std::isfinite(*options.lower_bound) && *options.lower_bound < 0))
    refuse("lower_bound must be a finite number below 0, and is ", *options.lower_bound);
  if (options.sigmoid_beta && !in.beta) refuse("the sigmoid needs beta, and ", member, " has none");
  if (options.double_beta && !options.sigmoid_beta) refuse("doubling beta needs its sigmoid, which is off");
  if (options.normalize && call.member != ops::Member::linear_attn)
    refuse("normalize is for linear_attn, and got ", member);
  if (options.normalize && options.l2norm)
    refuse("normalize cannot go with l2norm; chunk_linear_attn has it on unless you pass normalize=False");
  if (in.initial_key_sum && !options.normalize) refuse("initial_key_sum needs normalize, which is off");
}

void check_slots(const ops::Call& call, const Problem& problem) {
  const MaybeTensor &indices = call.ssm_state_indices, &accepted = call.num_accepted_tokens;
  const bool is_by_token = indices && indices->shape.size() == 2;
  if (accepted) {
    check_integers("num_accepted_tokens", *accepted);
    if (!is_by_token) refuse("num_accepted_tokens needs ssm_state_indices of shape [N, tokens]");
    if (accepted->shape != Shape{problem.sequences})
      refuse("num_accepted_tokens must have shape [N] = [", problem.sequences, "], and has ", show(accepted->shape));
  }
  if (!indices) return;
  check_integers("ssm_state_indices", *indices);
  const Shape& shape = indices->shape;
  if (shape.empty() || shape.size() > 2 || shape[0] != problem.sequences || (is_by_token && shape[1] == 0))
    refuse("ssm_state_indices must have shape [N] or [N, tokens] with N = ", problem.sequences, ", and has ",
           show(shape));
  if (is_by_token) bounded("the number of slots for a sequence", shape[1], 1, kMostTokens);
  if (is_by_token && !call.options.token_by_token)
    refuse("a slot for each token needs a fused_recurrent function, and ssm_state_indices has shape ", show(shape));
  bounded("the number of tokens B * T", std::int64_t{problem.batches} * problem.tokens, 0, kMostTokens);
}

void check_initial_state(const ops::Call& call, const Problem& problem) {
  const MaybeTensor& state = call.inputs.initial_state;
  const bool has_pool = call.ssm_state_indices.has_value(), is_in_place = call.options.inplace_final_state;
  if (!has_pool) check_shape("initial_state", state, states(problem, "N", problem.sequences));
  if (!has_pool && !is_in_place) return;
  const char* option = has_pool ? "ssm_state_indices" : "inplace_final_state";
  if (!state) refuse(option, " needs initial_state, which is missing");
  if (call.options.for_backward) refuse(option, " has no backward, and a gradient is wanted");
  if (call.options.normalize) refuse(option, " does not go with normalize, which is on");
  const std::int64_t count = state->shape.empty() ? 0 : bounded("the number of slots", state->shape[0], 0, kMostStates);
  check_shape("initial_state", state, states(problem, "slots", count));
  const View view = view_of(state);
  if (is_in_place && std::ranges::count(view.strides, 0) > 0 && std::ranges::count(state->shape, 0) == 0)
    refuse("initial_state is written in place, so it must have no stride of 0, and has ", show(state->strides));
}

void check_address(std::string_view name, const MaybeTensor& tensor) {
  if (!tensor || std::ranges::count(tensor->shape, 0) > 0) return;
  const int bytes = core::size_of(dtype_of(*tensor));
  if (tensor->data == nullptr || std::bit_cast<std::uintptr_t>(tensor->data) % bytes != 0)
    refuse(name, " must have an address that is a multiple of ", bytes, " and not null, and has ", tensor->data);
}

}  // namespace

Problem outline(const ops::Call& call) {
  const MemberKinds& member = kMembers[bounded("the member", static_cast<int>(call.member), 0, kMembers.size() - 1)];
  Problem problem{.gate = member.gate,
                  .erase = member.erase,
                  .normalises = call.options.l2norm,
                  .state_v_first = call.options.state_v_first,
                  .keeps_states = call.options.for_backward && call.options.disable_recompute,
                  .is_batch_invariant = call.options.batch_invariant};
  read_sizes(call, problem);
  check_gates(call, problem, member.name);
  check_options(call, member.name);
  check_slots(call, problem);
  check_initial_state(call, problem);
  check_shape("initial_key_sum", call.inputs.initial_key_sum, key_sums(problem));
  problem.dtype = dtype_of(*call.inputs.v);
  problem.scale = static_cast<float>(scale_of(call));
  return problem;
}

void check_outputs(const ops::Call& call, const Problem& sizes, const ops::Outputs& outputs, std::string_view prefix) {
  const std::string start(prefix);
  if (call.options.normalize || !prefix.empty()) four_sizes(start + "o", outputs.o, "[B, T, HV, V]");
  check_shape(start + "o", outputs.o, each_value(sizes));
  const Leaving leaving = leaving_of(call);
  if (leaving == Leaving::in_place && outputs.final_state)
    refuse("inplace_final_state takes no final_state, and got one");
  check_shape(start + "final_state", outputs.final_state,
              leaving == Leaving::by_token ? states(sizes, "B * T", std::int64_t{sizes.batches} * sizes.tokens)
                                           : states(sizes, "N", sizes.sequences));
  check_shape(start + "final_key_sum", outputs.final_key_sum, key_sums(sizes));
  if (outputs.final_key_sum && !call.options.normalize) refuse(prefix, "final_key_sum needs normalize, which is off");
}

void check_gradients(const ops::Call& call, const ops::Inputs& d_inputs) {
  if (!call.options.for_backward) refuse("a backward needs for_backward, in its forward too, and it is off");
  for (const auto& [name, field] : kInputFields) {
    if (!(d_inputs.*field)) continue;
    const std::string label = "the gradient of " + std::string(name);
    if (!(call.inputs.*field)) refuse(label, " needs that input, which is missing");
    check_shape(label, d_inputs.*field, {std::string(name), (call.inputs.*field)->shape});
  }
}

void check_addresses(const ops::Call& call, const ops::Outputs& outputs, const ops::Inputs& d_inputs) {
  check_address("cu_seqlens", call.cu_seqlens);
  check_address("ssm_state_indices", call.ssm_state_indices);
  check_address("num_accepted_tokens", call.num_accepted_tokens);
  for (const auto& [name, field] : kOutputFields) check_address(name, outputs.*field);
  for (const auto& [name, field] : kInputFields) {
    check_address(name, call.inputs.*field);
    if (d_inputs.*field) check_address("the gradient of " + std::string(name), d_inputs.*field);
  }
}

std::vector<int> read_offsets(const ops::Tensor& table, std::int64_t tokens) {
  check_table(table);
  const View view = view_of(table);
  std::vector<int> offsets;
  for (std::int64_t at = 0; at < table.shape[0]; ++at) {
    const std::int64_t offset = view.integer(view.index(at));
    if (at == 0 && offset != 0) refuse("cu_seqlens must start at 0, and starts at ", offset);
    if (at > 0 && offset < offsets.back())
      refuse("cu_seqlens must never fall, and goes from ", offsets.back(), " to ", offset, " at index ", at);
    if (offset > tokens)
      refuse("cu_seqlens must stay within the ", tokens, " tokens, and is ", offset, " at index ", at);
    offsets.push_back(static_cast<int>(offset));
  }
  return offsets;
}

View view_of(const MaybeTensor& tensor) {
  if (!tensor) return {};
  View view{tensor->data, dtype_of(*tensor), {1, 1, 1, 1}};
  std::int64_t dense = 1;
  for (std::size_t axis = tensor->shape.size(); axis-- > 0;) {
    // The stride of a dimension of one means nothing, so it must not cost a copy.
    view.strides[axis] = tensor->strides.empty() || tensor->shape[axis] == 1 ? dense : tensor->strides[axis];
    dense *= tensor->shape[axis];
  }
  return view;
}

Slots slots_of(const ops::Call& call) {
  const MaybeTensor& indices = call.ssm_state_indices;
  if (!indices) return {};
  return {view_of(indices), view_of(call.num_accepted_tokens),
          static_cast<int>(indices->shape.size() == 2 ? indices->shape[1] : 0),
          static_cast<int>(call.inputs.initial_state->shape[0])};
}

Leaving leaving_of(const ops::Call& call) {
  if (call.options.inplace_final_state) return Leaving::in_place;
  return call.ssm_state_indices && call.options.token_by_token ? Leaving::by_token : Leaving::by_sequence;
}

double scale_of(const ops::Call& call) {
  return call.options.scale.value_or(1 / std::sqrt(static_cast<double>(call.inputs.q->shape[3])));
}

}  // namespace warpvet::recurrence
