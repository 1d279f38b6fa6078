// Runs a call on a queue. It chooses the main kernels, and puts the staging kernels round them.
//
//   forward    transfers | denominators | main kernels | mending | transfers
//   backward   transfers | main kernels | mending | steep starts | denominators | transfers | gate sums
//   decoding   offsets | one kernel
//   mending    main kernels, on spoiled heads with their inputs scrubbed | mark | portable kernel, on overflowed heads
//
// Each is launched only if the call may need it. The host never learns whether a head is spoiled.
#pragma once

#include "recurrence/backends/backend.hpp"
#include "recurrence/plan/call.hpp"
#include "recurrence/staging/stage.hpp"

namespace warpvet::recurrence {

/// What may be done with a GPU's chunked kernels.
enum class Chunking : std::uint8_t {
  allowed,
  unproven,  ///< Those for sm_80 stand in, until the card has passed its self-test.
  off,
  on_trial,  ///< Spoiled heads are not mended, since that would hide a broken kernel.
};

class Dispatch {
 public:
  /// `capability` is the GPU's, as 10 * major + minor. The call must outlive this, and its device is not looked at.
  Dispatch(const ops::Call& call, int capability, Chunking chunking);

  /// Why a call that could do with chunked kernels has none. Otherwise empty.
  const std::string& slow_because() const { return slow_because_; }
  /// What the caller should be told, once, of the choice of kernels. It may be empty.
  std::string warning() const;

  /// They depend on the head sizes, the dtypes and the options alone.
  ByteRates saved_rates() const;
  std::size_t saved_bytes() const { return saved_rates().of(sizes_); }
  std::size_t workspace_bytes(const ops::Outputs& out) const;
  std::size_t workspace_bytes(const ops::Outputs& d_out, const ops::Inputs& d_in) const;

  void forward(Queue& queue, const ops::Outputs& out, ops::Memory memory) const;
  void backward(Queue& queue, const ops::Outputs& d_out, const ops::Inputs& d_in, ops::Memory memory) const;

 private:
  struct Saved {
    int* offsets = nullptr;
    HeadFlags spoiled;
    float* denominators = nullptr;
    void* backend = nullptr;
  };

  struct Plan {
    Saved saved;
    Problem problem;
    staging::Stage stage;
    Outputs out;  ///< Or their gradients.
    Buffers buffers{};
    int* overflowed = nullptr;
    // The rest are the backward's.
    Operands d_in;
    float* d_denominators = nullptr;
    staging::GateSumJob gate_sums{};
  };

  void choose_kernels(int capability);
  void check_results(const ops::Outputs& out) const;
  void decode(Queue& queue, const ops::Outputs& out, std::span<std::byte> memory) const;
  /// `run` is the forward or the backward of a back end.
  template <class Run>
  void run_main_kernels(Queue& queue, const Plan& plan, bool is_backward, Run run) const;
  Saved cut_saved(Arena& saved) const;
  Plan plan_inputs(Arena& saved, Arena& workspace) const;
  Plan plan_forward(const ops::Outputs& out, Arena& saved, Arena& workspace) const;
  Plan plan_backward(const ops::Outputs& d_out, const ops::Inputs& d_in, Arena& saved, Arena& workspace) const;

  staging::Form main_form() const { return {sizes_.dtype, backend_->needs_aligned_rows()}; }
  staging::Form gate_form() const {
    return {core::DType::f32, backend_->needs_aligned_rows() && sizes_.gate == Gate::channel};
  }
  staging::Change gate_change() const;
  staging::Change beta_change() const { return {beta_activation<float>(call_.options)}; }
  bool is_chunked() const;
  /// A backward finds the states again as the portable forward does, so a call that wants gradients takes that one.
  bool decodes() const {
    return call_.options.token_by_token && !call_.options.normalize && !call_.options.for_backward;
  }
  /// The portable kernels leave linear attention's denominators to the staging.
  bool stages_denominators() const { return call_.options.normalize && !is_chunked(); }
  int states() const { return sizes_.sequences * sizes_.heads; }
  std::size_t rows() const { return static_cast<std::size_t>(sizes_.batches) * sizes_.tokens * sizes_.heads; }

  const ops::Call& call_;
  Problem sizes_;  ///< With the dtype that the main kernels work in.
  Chunking chunking_;
  const Backend* backend_;
  std::string slow_because_;
};

}  // namespace warpvet::recurrence
