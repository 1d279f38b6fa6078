// Runs a call on a queue. It chooses the main kernels, and puts the staging kernels round them.
//
//   forward    transfers | denominators | chunked kernels | portable kernel, on spoiled heads | transfers
//   backward   transfers | chunked kernels | portable kernel, on spoiled heads | denominators | transfers | gate sums
//
// Each runs only if it is needed. With no chunked kernels, the portable one takes every head.
#pragma once

#include "recurrence/call.hpp"
#include "recurrence/chunked/chunked.hpp"
#include "recurrence/staging/stage.hpp"

namespace warpvet::recurrence {

/// What may be done with a GPU's chunked kernels.
enum class Chunking : std::uint8_t {
  allowed,
  unproven,  ///< Nothing, until the card has passed its self-test.
  off,
  on_trial,  ///< Spoiled heads are not redone, since that would hide a broken kernel.
};

class Dispatch {
 public:
  /// `capability` is the GPU's, as 10 * major + minor. The call must outlive this, and its device is not looked at.
  Dispatch(const ops::Call& call, int capability, Chunking chunking);

  /// Why a call that could do with chunked kernels has none. Otherwise empty.
  const std::string& slow_because() const { return slow_because_; }

  /// It depends on the shapes, q's dtype and the options alone.
  std::size_t saved_bytes() const;
  std::size_t workspace_bytes(const ops::Outputs& out) const;
  std::size_t workspace_bytes(const ops::Outputs& d_out, const ops::Inputs& d_in) const;

  void forward(Queue& queue, const ops::Outputs& out, ops::Memory memory) const;
  void backward(Queue& queue, const ops::Outputs& d_out, const ops::Inputs& d_in, ops::Memory memory) const;

 private:
  struct Saved {
    int* offsets = nullptr;
    int* spoiled = nullptr;
    float* denominators = nullptr;
    void* chunked = nullptr;
  };

  struct Plan {
    Saved saved;
    Problem problem;
    staging::Stage stage;
    Outputs out;  ///< Or their gradients.
    // The rest are the backward's.
    Operands d_in;
    int* spoiled = nullptr;
    float* d_denominators = nullptr;
    void* scratch = nullptr;
    std::size_t scratch_bytes = 0;
    staging::GateSumJob gate_sums{};
  };

  void choose_kernels(int capability);
  Saved cut_saved(Arena& saved) const;
  Plan plan_inputs(Arena& saved, Arena& workspace) const;
  Plan plan_forward(const ops::Outputs& out, Arena& saved, Arena& workspace) const;
  Plan plan_backward(const ops::Outputs& d_out, const ops::Inputs& d_in, Arena& saved, Arena& workspace) const;

  staging::Form main_form() const { return {sizes_.dtype, chunked_ != nullptr}; }
  staging::Form gate_form() const { return {core::DType::f32, chunked_ != nullptr && sizes_.gate == Gate::channel}; }
  staging::Change gate_change() const;
  staging::Change beta_change() const { return {beta_activation<float>(call_.options)}; }
  bool runs_portable() const { return chunked_ == nullptr || chunking_ != Chunking::on_trial; }
  int states() const { return sizes_.sequences * sizes_.heads; }
  std::size_t rows() const { return static_cast<std::size_t>(sizes_.batches) * sizes_.tokens * sizes_.heads; }

  const ops::Call& call_;
  Problem sizes_;  ///< With the dtype that the main kernels work in.
  Chunking chunking_;
  const chunked::Architecture* chunked_ = nullptr;
  std::string slow_because_;
};

}  // namespace warpvet::recurrence
