#include "recurrence/backends/normalised/normalised.hpp"

#include "core/float_format.hpp"
#include "core/text.hpp"
#include "recurrence/backends/normalised/job.hpp"
#include "recurrence/plan/arena.hpp"

namespace warpvet::recurrence::normalised {
namespace {

using chunked::kSizeStep;
using chunked::slabs_of;

/// A warp holds sixteen rows of the state in registers, along K or along a stretch of V.
constexpr int kMostSlabs = 4;
constexpr int kMostChannels = kMostSlabs * kSlab;

Side keys(const Problem& problem, const Rows& rows) { return {rows, problem.key_size, true}; }
Side values(const Problem& problem, const Rows& rows) { return {rows, problem.value_size, false}; }

Job forward_job(const Problem& problem, Result result, const Rows& out) {
  return {.problem = problem,
          .result = result,
          .target = keys(problem, problem.in.q),
          .source = keys(problem, problem.in.k),
          .content = values(problem, problem.in.v),
          .out = out,
          .entering_state = problem.in.initial_state,
          .entering_sum = problem.in.initial_key_sum};
}

void place_scratch(Job& job, Arena& scratch) {
  const Problem& problem = job.problem;
  const std::size_t rows = static_cast<std::size_t>(problem.batches) * problem.tokens * problem.heads;
  job.factors = scratch.take<float>(rows);
  job.overlaps = scratch.take<float>(rows * slabs_of(problem.value_size));
  if (problem.value_size > kMostChannels) job.carried = scratch.take<float>(rows * slabs_of(problem.key_size) * kSlab);
}

template <int kSlabs>
void launch_with(Queue& queue, const Job& job) {
  const auto blocks = static_cast<unsigned>(job.problem.sequences * job.problem.heads * slabs_of(job.content.channels));
  const char* image = job.problem.dtype == core::DType::bf16 ? "normalised_bf16" : "normalised_f16";
  queue.launch({image, core::cat("normalised_", kSlabs * kSlab), {blocks}, 32 * kWarps, sizeof(Storage<kSlabs>)}, job);
}

void launch(Queue& queue, Job job) {
  const int all = slabs_of(job.target.channels);
  if (all <= kMostSlabs) job.carried = nullptr;
  for (; job.first_slab < all; job.first_slab += kMostSlabs) {
    const int slabs = all - job.first_slab;
    (slabs == 1 ? launch_with<1> : slabs == 2 ? launch_with<2> : launch_with<kMostSlabs>)(queue, job);
  }
}

class NormalisedBackend final : public Backend {
 public:
  std::string refusal(const Problem& problem) const override {
    const bool has_whole_pieces = problem.key_size % kSizeStep == 0 && problem.value_size % kSizeStep == 0;
    if (core::is_half(problem.dtype) && problem.key_size <= kMostChannels && has_whole_pieces) return "";
    return core::cat("with normalize the chunked kernels take bfloat16 or float16, with K up to ", kMostChannels,
                     " and both K and V multiples of ", kSizeStep, ", and got ",
                     core::kDTypeNames.at(static_cast<int>(problem.dtype)), " with ", problem.key_size, " and ",
                     problem.value_size);
  }

  bool needs_aligned_rows() const override { return true; }
  bool may_spoil() const override { return false; }
  ByteRates saved_bytes(const Problem& /*problem*/) const override { return {}; }
  std::size_t forward_scratch_bytes(const Problem& /*problem*/) const override { return 0; }

  std::size_t backward_scratch_bytes(const Problem& problem) const override {
    Arena scratch;
    Job job{.problem = problem};
    place_scratch(job, scratch);
    return scratch.used();
  }

  void forward(Queue& queue, const Problem& problem, const Outputs& out, const Buffers& /*buffers*/) const override {
    Job job = forward_job(problem, Result::o, out.o);
    job.leaving_state = out.final_state;
    job.leaving_sum = out.final_key_sum;
    launch(queue, job);
  }

  void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in,
                const Buffers& buffers) const override {
    Arena scratch(buffers.scratch.data());
    Job job = forward_job(problem, Result::overlaps, d_out.o);
    place_scratch(job, scratch);
    launch(queue, job);

    const Side q = job.target, k = job.source, v = job.content, d_o = values(problem, d_out.o);
    const auto scan = [&](Result result, const Side& target, const Side& source, const Side& content, const Rows& out) {
      job.result = result;
      job.target = target;
      job.source = source;
      job.content = content;
      job.out = out;
      launch(queue, job);
    };
    scan(Result::d_q, d_o, v, k, d_in.q);
    job.entering_state = d_out.final_state;
    job.entering_sum = d_out.final_key_sum;
    job.leaving_sum = d_in.initial_key_sum;
    scan(Result::d_k, v, d_o, q, d_in.k);
    job.leaving_state = d_in.initial_state;
    scan(Result::d_v, k, q, d_o, d_in.v);
  }
};

}  // namespace

const Backend& backend() {
  static const NormalisedBackend normalised;
  return normalised;
}

}  // namespace warpvet::recurrence::normalised
