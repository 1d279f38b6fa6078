#include "recurrence/staging/stage.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace warpvet::recurrence::staging {
namespace {

constexpr int kRowAlignment = 16;

bool starts_aligned(const View& view) { return std::bit_cast<std::uintptr_t>(view.data) % kRowAlignment == 0; }

bool has_form(const View& view, Form form) {
  if (view.dtype != form.dtype || view.strides[3] != 1) return false;
  const auto is_aligned = [&](std::int64_t stride) {
    return stride > 0 && stride * core::size_of(view.dtype) % kRowAlignment == 0;
  };
  return !form.is_aligned || (starts_aligned(view) && std::all_of(view.strides, view.strides + 3, is_aligned));
}

bool is_plain_state(const ops::Tensor& tensor) {
  const View view = view_of(tensor);
  const View dense = view_of(ops::Tensor{.shape = tensor.shape});
  return view.dtype == core::DType::f32 && starts_aligned(view) && std::ranges::equal(view.strides, dense.strides);
}

bool has_vectors(const View& view) {
  const auto is_whole = [](std::int64_t stride) { return stride % kWideChannels == 0; };
  return view.data == nullptr ||
         (starts_aligned(view) && view.strides[3] == 1 && std::all_of(view.strides, view.strides + 3, is_whole));
}

Rows rows_of(const View& view) { return {view.data, view.strides[0], view.strides[1], view.strides[2]}; }

unsigned transfer_blocks(const TransferJob& job) { return job.count == 0 ? 0 : job.transfers[job.count - 1].end_block; }

/// `transfer` lacks its sizes, which are those of `tensor`.
void add(TransferJob& job, const ops::Tensor& tensor, Transfer transfer) {
  const auto size = [&](std::size_t axis) { return axis < tensor.shape.size() ? tensor.shape[axis] : 1; };
  transfer.batches = static_cast<int>(size(0));
  transfer.tokens = static_cast<int>(size(1));
  transfer.heads = static_cast<int>(size(2));
  transfer.channels = static_cast<int>(size(3));
  transfer.is_wide = transfer.channels % kWideChannels == 0 && has_vectors(transfer.from) && has_vectors(transfer.to) &&
                     has_vectors(transfer.change.raw);
  if (transfer.threads() == 0) return;
  transfer.end_block = transfer_blocks(job) + (transfer.threads() + kThreads - 1) / kThreads;
  job.transfers[job.count++] = transfer;
}

void launch_for_each_state(Queue& queue, const char* kernel, const KeySumJob& job) {
  const auto states = static_cast<unsigned>(job.problem.sequences * job.problem.heads);
  queue.launch({"denominators", kernel, {states}, kKeySumWarps * 32}, job);
}

}  // namespace

View Stage::allocate(core::DType dtype, std::vector<std::int64_t> shape) {
  const std::int64_t count = std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
  void* data = workspace_.take(count * core::size_of(dtype));
  return view_of(ops::Tensor{data, static_cast<ops::DType>(dtype), std::move(shape)});
}

Rows Stage::input(const MaybeTensor& tensor, Form form, const Change& change) {
  if (!tensor) return {};
  const View given = view_of(tensor);
  if (change.is_none() && has_form(given, form)) return rows_of(given);
  const View copy = allocate(form.dtype, tensor->shape);
  add(before, *tensor, {.from = given, .to = copy, .change = change, .group = 1});
  return rows_of(copy);
}

float* Stage::input_state(const MaybeTensor& tensor) {
  if (!tensor) return nullptr;
  if (is_plain_state(*tensor)) return static_cast<float*>(tensor->data);
  const View copy = allocate(core::DType::f32, tensor->shape);
  add(before, *tensor, {.from = view_of(tensor), .to = copy, .group = 1, .is_state = true});
  return static_cast<float*>(copy.data);
}

Rows Stage::result(const MaybeTensor& tensor, const MaybeTensor& like, Form form, const Change& change, int group) {
  if (!like) return {};
  const View wanted = view_of(tensor);
  const bool is_direct = tensor && group == 1 && has_form(wanted, form);
  if (is_direct && change.is_none()) {
    if (has_gaps_) add(after, *like, {.to = wanted, .group = 1});
    return rows_of(wanted);
  }
  std::vector<std::int64_t> shape = like->shape;
  shape[2] *= group;
  const View written = is_direct ? wanted : allocate(form.dtype, std::move(shape));
  // The gate's parameters need its gradient even if the caller does not.
  if (tensor || change.is_gate)
    add(after, *like, {.from = written, .to = tensor ? wanted : written, .change = change, .group = group});
  return rows_of(written);
}

float* Stage::result_state(const MaybeTensor& tensor) {
  if (!tensor) return nullptr;
  if (is_plain_state(*tensor)) return static_cast<float*>(tensor->data);
  const View written = allocate(core::DType::f32, tensor->shape);
  add(after, *tensor, {.from = written, .to = view_of(tensor), .group = 1, .is_state = true});
  return static_cast<float*>(written.data);
}

float* Stage::gather_states(const ops::Tensor& pool, int sequences) {
  ops::Tensor own = pool;
  own.shape[0] = sequences;
  const View copy = allocate(core::DType::f32, own.shape);
  // An empty pool may have no address, and a transfer from none would clear nothing.
  const View from = pool.shape[0] == 0 ? copy : view_of(pool);
  add(before, own, {.from = from, .to = copy, .group = 1, .is_state = true, .pool = Pool::from});
  return static_cast<float*>(copy.data);
}

float* Stage::scatter_states(const ops::Tensor& pool, int sequences) {
  ops::Tensor own = pool;
  own.shape[0] = sequences;
  const View written = allocate(core::DType::f32, own.shape);
  add(after, own, {.from = written, .to = view_of(pool), .group = 1, .is_state = true, .pool = Pool::to});
  return static_cast<float*>(written.data);
}

void launch(Queue& queue, const TransferJob& job) {
  queue.launch({"transfers", "transfer", {transfer_blocks(job) + (job.chores.any() ? 1 : 0)}, kThreads}, job);
}

void launch(Queue& queue, const GateSumJob& job) {
  queue.launch({"transfers", "sum_gate_shares", {static_cast<unsigned>(job.heads)}, kThreads}, job);
}

void launch(Queue& queue, const MarkJob& job) {
  const auto blocks =
      static_cast<unsigned>(std::min(job.problem.sequences * job.problem.heads, queue.multiprocessors()));
  const auto pieces = static_cast<std::size_t>(job.problem.value_size / kPieceChannels);
  queue.launch({"marks", "mark", {blocks}, 32 * kMarkingWarps, pieces * kMarkBytesAPiece}, job);
}

void launch_denominators(Queue& queue, const KeySumJob& job) { launch_for_each_state(queue, "denominators", job); }

void launch_denominators_backward(Queue& queue, const KeySumJob& job) {
  launch_for_each_state(queue, "denominators_backward", job);
}

}  // namespace warpvet::recurrence::staging
