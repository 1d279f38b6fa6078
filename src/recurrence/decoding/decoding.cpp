#include "recurrence/decoding/decoding.hpp"

#include <algorithm>
#include <bit>

#include "recurrence/decoding/job.hpp"

namespace warpvet::recurrence::decoding {
namespace {

/// Of a grid, in its last dimension.
constexpr int kMostLayers = 65535;

int padded_keys(const Problem& sizes) { return sizes.key_size <= 64 ? 64 : sizes.key_size <= 128 ? 128 : 256; }

States states_of(const MaybeTensor& tensor, const Problem& sizes) {
  if (!tensor) return {};
  const View view = view_of(tensor);
  const auto is_whole = [](std::int64_t count) { return count % kRun == 0; };
  const auto first = static_cast<std::int64_t>(std::bit_cast<std::uintptr_t>(view.data) / core::size_of(view.dtype));
  const std::int64_t row = tensor->shape[3];
  const bool has_runs =
      view.strides[3] == 1 && is_whole(first) && is_whole(row) && std::all_of(view.strides, view.strides + 3, is_whole);
  const bool fills_tiles = sizes.key_size == padded_keys(sizes) && sizes.value_size % kTileValues == 0;
  return {view, has_runs, has_runs && fills_tiles && view.dtype == core::DType::f32 && view.strides[2] == row};
}

Input input_of(const MaybeTensor& tensor, int group = 1) {
  if (!tensor) return {};
  const View view = view_of(tensor);
  const std::int64_t bytes = core::size_of(view.dtype);
  return {.data = static_cast<const char*>(view.data),
          .batch_bytes = view.strides[0] * bytes,
          .token_bytes = view.strides[1] * bytes,
          .head_bytes = view.strides[2] * bytes,
          .channel_bytes = view.strides[3] * bytes,
          .group_reciprocal = ((std::uint64_t{1} << 32) + group - 1) / group,
          .channels = static_cast<int>(tensor->shape.size() == 4 ? tensor->shape[3] : 1),
          .dtype = view.dtype};
}

/// A_log or dt_bias, as a tensor that is the same for every token.
Input parameter_of(MaybeTensor tensor, int heads) {
  if (!tensor) return input_of(tensor);
  const std::int64_t stride = view_of(tensor).strides[0], channels = tensor->shape[0] / heads;
  tensor->shape = {2, 2, heads, channels};
  tensor->strides = {0, 0, channels * stride, stride};
  return input_of(tensor);
}

std::string kernel_for(const Problem& sizes, const Job& job) {
  const bool is_step = job.tokens == 1 && job.offsets == nullptr && job.entering.is_plain && job.left.is_plain;
  return (is_step ? "token_step_" : "token_decode_") + std::to_string(padded_keys(sizes)) +
         (sizes.state_v_first ? "_v_first" : "");
}

}  // namespace

void launch(Queue& queue, const ops::Call& call, const Problem& sizes, const int* offsets, const ops::Outputs& out) {
  const ops::Inputs& in = call.inputs;
  const Leaving leaving = leaving_of(call);
  const int group = sizes.heads / sizes.key_heads;
  Job job{.sequences = sizes.sequences,
          .tokens = sizes.tokens,
          .key_size = sizes.key_size,
          .value_size = sizes.value_size,
          .gate = sizes.gate,
          .erase = sizes.erase,
          .normalises = sizes.normalises,
          .leaving = leaving,
          .scale = sizes.scale,
          .offsets = offsets,
          .gate_activation = gate_activation<float>(call.options),
          .beta_activation = beta_activation<float>(call.options),
          .slots = slots_of(call),
          .entering = states_of(in.initial_state, sizes),
          .left = states_of(leaving == Leaving::in_place ? in.initial_state : out.final_state, sizes),
          .o = view_of(out.o),
          .a_log = parameter_of(in.a_log, sizes.heads),
          .inputs = {{input_of(in.q, group), input_of(in.v)},
                     {input_of(in.k, group), input_of(in.w)},
                     {input_of(in.g), parameter_of(in.dt_bias, sizes.heads)},
                     {input_of(in.beta ? in.beta : in.b), input_of({})}}};
  const auto tiles = static_cast<unsigned>((sizes.value_size + kTileValues - 1) / kTileValues);
  // One more sequence's blocks clear the rows that belong to none.
  const int sequences = sizes.sequences + (offsets != nullptr ? 1 : 0);
  for (; job.first_sequence < sequences; job.first_sequence += kMostLayers) {
    const auto layers = static_cast<unsigned>(std::min(sequences - job.first_sequence, kMostLayers));
    queue.launch({"decode", kernel_for(sizes, job), {tiles, static_cast<unsigned>(sizes.heads), layers}, kThreads},
                 job);
  }
}

}  // namespace warpvet::recurrence::decoding
