// Gives the main kernels tensors in the form that they take, and gives the caller results in the form that it asked
// for. A tensor is used where it lies if it can be. All the others cost one launch before, and one after.
#pragma once

#include "recurrence/plan/arena.hpp"
#include "recurrence/plan/call.hpp"
#include "recurrence/queue.hpp"
#include "recurrence/staging/jobs.hpp"

namespace warpvet::recurrence::staging {

/// What the main kernels ask of a tensor.
struct Form {
  core::DType dtype;
  bool is_aligned;  ///< Each row starts on 16 bytes, and the strides are above zero.
};

class Stage {
 public:
  /// `has_gaps` if some rows may belong to no sequence.
  Stage(Arena& workspace, bool has_gaps) : workspace_(workspace), has_gaps_(has_gaps) {}

  Rows input(const MaybeTensor& tensor, Form form, const Change& change = {});
  float* input_state(const MaybeTensor& tensor);
  /// For a result with `like`'s shape, which the main kernels write with `group` times as many heads.
  Rows result(const MaybeTensor& tensor, const MaybeTensor& like, Form form, const Change& change = {}, int group = 1);
  float* result_state(const MaybeTensor& tensor);
  // The states of so many sequences, which come from their slots of a pool, or go there.
  float* gather_states(const ops::Tensor& pool, int sequences);
  float* scatter_states(const ops::Tensor& pool, int sequences);

  TransferJob before{};
  TransferJob after{};

 private:
  View allocate(core::DType dtype, std::vector<std::int64_t> shape);

  Arena& workspace_;
  bool has_gaps_;
};

// Each launches nothing if it has nothing to do.
void launch(Queue& queue, const TransferJob& job);
void launch(Queue& queue, const GateSumJob& job);
void launch(Queue& queue, const MarkJob& job);
void launch_denominators(Queue& queue, const KeySumJob& job);
void launch_denominators_backward(Queue& queue, const KeySumJob& job);

}  // namespace warpvet::recurrence::staging
