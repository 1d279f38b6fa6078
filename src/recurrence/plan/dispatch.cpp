#include "recurrence/plan/dispatch.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/float_format.hpp"
#include "core/text.hpp"
#include "recurrence/backends/chunked/chunked.hpp"
#include "recurrence/backends/normalised/normalised.hpp"
#include "recurrence/backends/portable/portable.hpp"
#include "recurrence/decoding/decoding.hpp"

namespace warpvet::recurrence {
namespace {

using core::cat;
using core::DType;
using core::UsageError;

constexpr staging::Form kBetaForm{DType::f32, false};

template <class Group>
void refuse_fp64(const Group& group, const auto& fields) {
  for (const auto& [name, field] : fields) {
    if (group.*field && (group.*field)->dtype == ops::DType::f64)
      throw UsageError(cat("on a GPU ", name, " must be bfloat16, float16 or float32, and is float64"));
  }
}

void check_room(std::string_view name, std::span<std::byte> buffer, const Arena& arena) {
  if (buffer.size() < arena.used())
    throw UsageError(cat("the ", name, " must have ", arena.used(), " bytes, and has ", buffer.size()));
}

bool is_mixed(const ops::Inputs& in) { return in.q->dtype != in.v->dtype || in.k->dtype != in.v->dtype; }

std::string show_capability(int capability) { return cat(capability / 10, ".", capability % 10); }

}  // namespace

Dispatch::Dispatch(const ops::Call& call, int capability, Chunking chunking)
    : call_(call), sizes_(outline(call)), chunking_(chunking), backend_(&portable::backend()) {
  if (capability < portable::kLeastCapability) {
    throw UsageError(cat("the GPU must have compute capability ", show_capability(portable::kLeastCapability),
                         " or more, and has ", show_capability(capability)));
  }
  refuse_fp64(call.inputs, kInputFields);
  if (const std::string refusal = backend_->refusal(sizes_); !refusal.empty()) throw UsageError(refusal);
  if (chunking != Chunking::off && !call.options.token_by_token && rows() > 0 && states() > 0)
    choose_kernels(capability);
  // dq is a small difference of the numerator's share and the denominator's, which 16 bits would lose.
  if (stages_denominators()) sizes_.dtype = DType::f32;
  if (!is_chunked() && is_mixed(call.inputs)) sizes_.dtype = DType::f32;
}

void Dispatch::choose_kernels(int capability) {
  const bool is_unproven = chunking_ == Chunking::unproven && !call_.options.normalize;
  const Backend& found = call_.options.normalize
                             ? normalised::backend()
                             : chunked::backend_for(is_unproven ? portable::kLeastCapability : capability);
  Problem sizes = sizes_;
  // Of the 16-bit types only bfloat16 has the range of any other.
  if (is_mixed(call_.inputs)) sizes.dtype = DType::bf16;
  slow_because_ = found.refusal(sizes);
  if (!slow_because_.empty()) return;
  sizes_ = sizes;
  backend_ = &found;
}

std::string Dispatch::warning() const {
  if (!slow_because_.empty()) return "warpvet is going token by token, which is much slower: " + slow_because_;
  if (chunking_ != Chunking::unproven || !is_chunked() || call_.options.normalize) return "";
  return "warpvet is using its kernels for older cards, since this card's own have not passed their test with this "
         "build and driver; run `warpvet selftest`, and start this program again";
}

bool Dispatch::is_chunked() const { return backend_ != &portable::backend(); }

staging::Change Dispatch::gate_change() const {
  return {gate_activation<float>(call_.options), call_.options.activate_gate};
}

Dispatch::Saved Dispatch::cut_saved(Arena& saved) const {
  Saved pieces;
  if (call_.cu_seqlens) pieces.offsets = saved.take<int>(sizes_.sequences + 1);
  if (stages_denominators()) pieces.denominators = saved.take<float>(rows());
  if (backend_->may_spoil()) pieces.spoiled.words = saved.take<int>(HeadFlags::count_for(states()));
  pieces.backend = saved.take(backend_->saved_bytes(sizes_).of(sizes_));
  return pieces;
}

/// Room for whatever `cut_saved` takes.
ByteRates Dispatch::saved_rates() const {
  ByteRates rates = backend_->saved_bytes(sizes_);
  if (stages_denominators()) rates.token += sizeof(float);
  rates.sequence += 2 * sizeof(int);
  rates.fixed += 6 * Arena::kAlignment;
  return rates;
}

/// Both directions stage the inputs, since saving the copies would hold their memory from one to the other.
Dispatch::Plan Dispatch::plan_inputs(Arena& saved, Arena& workspace) const {
  const ops::Inputs& in = call_.inputs;
  Plan plan{cut_saved(saved), sizes_, staging::Stage(workspace, call_.cu_seqlens.has_value())};
  staging::Stage& stage = plan.stage;
  plan.problem.offsets = plan.saved.offsets;
  plan.problem.in = {
      .q = stage.input(in.q, main_form()),
      .k = stage.input(in.k, main_form()),
      .v = stage.input(in.v, main_form()),
      .g = stage.input(in.g, gate_form(), gate_change()),
      .b = in.beta ? stage.input(in.beta, kBetaForm, beta_change()) : stage.input(in.b, main_form()),
      .w = stage.input(in.w, main_form()),
      .initial_state = call_.ssm_state_indices ? stage.gather_states(*in.initial_state, sizes_.sequences)
                                               : stage.input_state(in.initial_state),
      .initial_key_sum = stages_denominators() ? nullptr : stage.input_state(in.initial_key_sum),
  };
  for (staging::TransferJob* job : {&stage.before, &stage.after}) {
    job->sequences = sizes_.sequences;
    job->offsets = plan.saved.offsets;
    job->a_log = view_of(in.a_log);
    job->dt_bias = view_of(in.dt_bias);
    job->denominators = plan.saved.denominators;
    job->slots = slots_of(call_);
  }
  return plan;
}

Dispatch::Plan Dispatch::plan_forward(const ops::Outputs& out, Arena& saved, Arena& workspace) const {
  Plan plan = plan_inputs(saved, workspace);
  staging::Stage& stage = plan.stage;
  plan.out = {stage.result(out.o, call_.inputs.v, main_form(), {.divides = stages_denominators()}),
              call_.options.inplace_final_state ? stage.scatter_states(*call_.inputs.initial_state, sizes_.sequences)
                                                : stage.result_state(out.final_state),
              stages_denominators() ? nullptr : stage.result_state(out.final_key_sum)};
  const std::size_t scratch = backend_->forward_scratch_bytes(plan.problem);
  plan.buffers = {plan.saved.backend, {workspace.take(scratch), scratch}, plan.saved.spoiled};
  plan.buffers.wants_only_states = !out.o;
  if (backend_->may_spoil()) plan.overflowed = workspace.take<int>(states());
  // The first launch writes the offsets, so it cannot read them too.
  stage.before.offsets = nullptr;
  stage.before.chores = {.table = view_of(call_.cu_seqlens),
                         .offsets = plan.saved.offsets,
                         .tokens = sizes_.tokens,
                         .flags = plan.saved.spoiled.words,
                         .flag_count = HeadFlags::count_for(states())};
  return plan;
}

Dispatch::Plan Dispatch::plan_backward(const ops::Outputs& d_out, const ops::Inputs& d_in, Arena& saved,
                                       Arena& workspace) const {
  check_outputs(call_, sizes_, d_out, "the gradient of ");
  check_gradients(call_, d_in);
  refuse_fp64(d_out, kOutputFields);
  refuse_fp64(d_in, kInputFields);
  const ops::Inputs& in = call_.inputs;
  Plan plan = plan_inputs(saved, workspace);
  staging::Stage& stage = plan.stage;
  plan.out = {stage.input(d_out.o, main_form(), {.divides = stages_denominators()}),
              stage.input_state(d_out.final_state),
              stages_denominators() ? nullptr : stage.input_state(d_out.final_key_sum)};

  const auto back_through = [](staging::Change change, const MaybeTensor& raw) {
    change.raw = view_of(raw);
    return change;
  };
  const int group = sizes_.heads / sizes_.key_heads;
  const bool wants_gate = d_in.g || d_in.a_log || d_in.dt_bias;
  const bool widens_d_b = sizes_.dtype == DType::f16 && d_in.b && d_in.b->dtype != ops::DType::f16;
  plan.problem.d_b_dtype = !widens_d_b ? sizes_.dtype : is_chunked() ? DType::bf16 : DType::f32;
  plan.d_in = {
      .q = stage.result(d_in.q, in.q, main_form(), {}, group),
      .k = stage.result(d_in.k, in.k, main_form(), {}, group),
      .v = stage.result(d_in.v, in.v, main_form()),
      .g = stage.result(d_in.g, in.g, gate_form(), back_through(wants_gate ? gate_change() : staging::Change{}, in.g)),
      .b = in.beta ? stage.result(d_in.beta, in.beta, kBetaForm, back_through(beta_change(), in.beta))
                   : stage.result(d_in.b, in.b, {plan.problem.d_b_dtype, backend_->needs_aligned_rows()}),
      .w = stage.result(d_in.w, in.w, main_form()),
      .initial_state = stage.result_state(d_in.initial_state),
      .initial_key_sum = stages_denominators() ? nullptr : stage.result_state(d_in.initial_key_sum),
  };
  if (d_in.a_log || d_in.dt_bias) {
    const staging::Transfer gate{.batches = sizes_.batches,
                                 .tokens = sizes_.tokens,
                                 .heads = sizes_.heads,
                                 .channels = sizes_.gate == Gate::channel ? sizes_.key_size : 1};
    stage.after.gate_shares = workspace.take<staging::GateShare>(gate.threads());
    plan.gate_sums = {.shares = stage.after.gate_shares,
                      .slabs = std::int64_t{gate.batches} * gate.batch_slabs(),
                      .heads = gate.heads,
                      .channels = gate.channels,
                      .d_a_log = view_of(d_in.a_log),
                      .d_dt_bias = view_of(d_in.dt_bias)};
  }
  if (stages_denominators()) plan.d_denominators = workspace.take<float>(rows());

  std::size_t scratch = backend_->backward_scratch_bytes(plan.problem);
  HeadFlags spoiled;
  if (backend_->may_spoil()) {
    // A copy, so that one backward's flags do not slow or change the next from the same forward.
    const int count = HeadFlags::count_for(states());
    spoiled.words = workspace.take<int>(count);
    stage.before.chores = {.earlier_flags = plan.saved.spoiled.words, .flags = spoiled.words, .flag_count = count};
    plan.overflowed = workspace.take<int>(states());
    // Heads are redone after the chunked kernels, in the same memory. They may always have a byte for each value.
    const std::size_t budget = std::max<std::size_t>(scratch, rows() * sizes_.value_size);
    scratch = std::max(scratch, portable::scratch_bytes(plan.problem, budget));
  }
  plan.buffers = {plan.saved.backend, {workspace.take(scratch), scratch}, spoiled};
  plan.buffers.wants_only_states = std::ranges::none_of(kInputFields, [&](const auto& field) {
    return d_in.*field.tensor && field.tensor != &ops::Inputs::initial_state;
  });
  return plan;
}

void Dispatch::check_results(const ops::Outputs& out) const {
  check_outputs(call_, sizes_, out, "");
  refuse_fp64(out, kOutputFields);
}

std::size_t Dispatch::workspace_bytes(const ops::Outputs& out) const {
  check_results(out);
  if (decodes()) return 0;
  Arena saved, workspace;
  plan_forward(out, saved, workspace);
  return workspace.used();
}

std::size_t Dispatch::workspace_bytes(const ops::Outputs& d_out, const ops::Inputs& d_in) const {
  Arena saved, workspace;
  plan_backward(d_out, d_in, saved, workspace);
  return workspace.used();
}

template <class Run>
void Dispatch::run_main_kernels(Queue& queue, const Plan& plan, bool is_backward, Run run) const {
  const Buffers& first = plan.buffers;
  run(*backend_, first);
  if (!backend_->may_spoil() || chunking_ == Chunking::on_trial) return;
  Buffers again = first;
  again.scrubbed = std::exchange(again.spoiled, {});
  run(*backend_, again);
  staging::launch(queue, staging::MarkJob{plan.problem, plan.out, plan.d_in, is_backward, first.wants_only_states,
                                          first.spoiled, plan.overflowed});
  run(portable::backend(), Buffers{.scratch = first.scratch, .redone = plan.overflowed});
}

void Dispatch::decode(Queue& queue, const ops::Outputs& out, std::span<std::byte> memory) const {
  Arena saved(memory.data());
  int* offsets = cut_saved(saved).offsets;
  check_room("saved memory", memory, saved);
  staging::TransferJob job{.sequences = sizes_.sequences};
  job.chores = {.table = view_of(call_.cu_seqlens), .offsets = offsets, .tokens = sizes_.tokens};
  staging::launch(queue, job);
  decoding::launch(queue, call_, sizes_, offsets, out);
}

void Dispatch::forward(Queue& queue, const ops::Outputs& out, ops::Memory memory) const {
  check_results(out);
  check_addresses(call_, out);
  if (decodes()) return decode(queue, out, memory.saved);
  Arena saved(memory.saved.data()), workspace(memory.workspace.data());
  const Plan plan = plan_forward(out, saved, workspace);
  check_room("saved memory", memory.saved, saved);
  check_room("workspace", memory.workspace, workspace);

  staging::launch(queue, plan.stage.before);
  if (stages_denominators()) {
    staging::launch_denominators(queue, {plan.problem, plan.saved.denominators, view_of(call_.inputs.initial_key_sum),
                                         view_of(out.final_key_sum)});
  }
  run_main_kernels(queue, plan, false, [&](const Backend& backend, const Buffers& buffers) {
    backend.forward(queue, plan.problem, plan.out, buffers);
  });
  staging::launch(queue, plan.stage.after);
}

void Dispatch::backward(Queue& queue, const ops::Outputs& d_out, const ops::Inputs& d_in, ops::Memory memory) const {
  Arena saved(memory.saved.data()), workspace(memory.workspace.data());
  const Plan plan = plan_backward(d_out, d_in, saved, workspace);
  check_addresses(call_, d_out, d_in);
  check_room("saved memory", memory.saved, saved);
  check_room("workspace", memory.workspace, workspace);

  staging::launch(queue, plan.stage.before);
  run_main_kernels(queue, plan, true, [&](const Backend& backend, const Buffers& buffers) {
    backend.backward(queue, plan.problem, plan.out, plan.d_in, buffers);
  });
  if (is_chunked() && sizes_.dtype == DType::f16 && sizes_.gate != Gate::none && plan.d_in.initial_state != nullptr)
    portable::redo_steep_starts(queue, plan.problem, plan.out, plan.d_in);
  if (stages_denominators()) {
    staging::launch_denominators_backward(
        queue,
        {plan.problem, plan.saved.denominators, view_of(call_.inputs.initial_key_sum), view_of(d_out.final_key_sum),
         view_of(d_in.initial_key_sum), plan.d_in.q, plan.d_in.k, plan.d_denominators});
  }
  staging::launch(queue, plan.stage.after);
  staging::launch(queue, plan.gate_sums);
}

}  // namespace warpvet::recurrence
