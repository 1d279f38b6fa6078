#include "recurrence/dispatch.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/float_format.hpp"
#include "core/text.hpp"
#include "recurrence/portable/portable.hpp"

namespace warpvet::recurrence {
namespace {

using core::cat;
using core::DType;
using core::UsageError;

/// For the portable backward's checkpoints, when there is no chunked kernel's scratch memory to share.
constexpr std::size_t kCheckpointBudget = std::size_t{512} << 20;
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
    : call_(call), sizes_(outline(call)), chunking_(chunking) {
  if (capability < portable::kLeastCapability) {
    throw UsageError(cat("the GPU must have compute capability ", show_capability(portable::kLeastCapability),
                         " or more, and has ", show_capability(capability)));
  }
  refuse_fp64(call.inputs, kInputFields);
  if (std::max(sizes_.key_size, sizes_.value_size) > portable::kMostChannels) {
    throw UsageError(cat("on a GPU the head sizes K and V must be at most ", portable::kMostChannels, ", and are ",
                         sizes_.key_size, " and ", sizes_.value_size));
  }
  if (chunking != Chunking::off && !call.options.token_by_token && rows() > 0 && states() > 0)
    choose_kernels(capability);
  // dq is a small difference of the numerator's share and the denominator's, which 16 bits would lose.
  if (call.options.normalize) sizes_.dtype = DType::f32;
  if (chunked_ == nullptr && is_mixed(call.inputs)) sizes_.dtype = DType::f32;
}

void Dispatch::choose_kernels(int capability) {
  const chunked::Architecture* found = chunked::architecture_for(capability);
  if (found == nullptr) {
    slow_because_ = "there are no chunked kernels for compute capability " + show_capability(capability);
  } else if (call_.options.normalize) {
    slow_because_ = "normalize needs fp32 arithmetic";
  } else if (sizes_.dtype == DType::f16 && is_mixed(call_.inputs)) {
    slow_because_ = "q and k may not fit in v's float16";
  } else if (!chunked::supports(sizes_)) {
    slow_because_ = cat("the ", found->name, " kernels take ", chunked::kSupported, ", and got ",
                        core::kDTypeNames.at(static_cast<int>(sizes_.dtype)), " with ", sizes_.key_size, " and ",
                        sizes_.value_size);
  } else if (chunking_ == Chunking::unproven) {
    slow_because_ = cat("the ", found->name, " kernels have not passed their test with this build and driver; run ",
                        "`warpvet selftest`, and start this program again");
  } else {
    chunked_ = found;
  }
}

staging::Change Dispatch::gate_change() const {
  return {gate_activation<float>(call_.options), call_.options.activate_gate};
}

Dispatch::Saved Dispatch::cut_saved(Arena& saved) const {
  Saved pieces;
  if (call_.cu_seqlens) pieces.offsets = saved.take<int>(sizes_.sequences + 1);
  if (call_.options.normalize) pieces.denominators = saved.take<float>(rows());
  if (chunked_ != nullptr) {
    Problem problem = sizes_;
    problem.offsets = pieces.offsets;
    pieces.spoiled = saved.take<int>(states());
    pieces.chunked = saved.take(chunked::saved_bytes(problem, call_.options.for_backward));
  }
  return pieces;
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
      .initial_state = stage.input_state(in.initial_state),
  };
  for (staging::TransferJob* job : {&stage.before, &stage.after}) {
    job->sequences = sizes_.sequences;
    job->offsets = plan.saved.offsets;
    job->a_log = view_of(in.a_log);
    job->dt_bias = view_of(in.dt_bias);
    job->denominators = plan.saved.denominators;
  }
  return plan;
}

Dispatch::Plan Dispatch::plan_forward(const ops::Outputs& out, Arena& saved, Arena& workspace) const {
  check_outputs(call_, sizes_, out, "");
  refuse_fp64(out, kOutputFields);
  Plan plan = plan_inputs(saved, workspace);
  staging::Stage& stage = plan.stage;
  plan.out = {stage.result(out.o, out.o, main_form(), {.divides = call_.options.normalize}),
              stage.result_state(out.final_state)};
  if (chunked_ != nullptr) plan.scratch = workspace.take(chunked::forward_scratch_bytes(*chunked_, plan.problem));
  // The first launch writes the offsets, so it cannot read them too.
  stage.before.offsets = nullptr;
  stage.before.chores = {.table = view_of(call_.cu_seqlens),
                         .offsets = plan.saved.offsets,
                         .tokens = sizes_.tokens,
                         .flags = plan.saved.spoiled,
                         .flag_count = states()};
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
  plan.out = {stage.input(d_out.o, main_form(), {.divides = call_.options.normalize}),
              stage.input_state(d_out.final_state)};

  const auto back_through = [](staging::Change change, const MaybeTensor& raw) {
    change.raw = view_of(raw);
    return change;
  };
  const int group = sizes_.heads / sizes_.key_heads;
  plan.d_in = {
      .q = stage.result(d_in.q, in.q, main_form(), {}, group),
      .k = stage.result(d_in.k, in.k, main_form(), {}, group),
      .v = stage.result(d_in.v, in.v, main_form()),
      .g = stage.result(d_in.g, in.g, gate_form(), back_through(gate_change(), in.g)),
      .b = in.beta ? stage.result(d_in.beta, in.beta, kBetaForm, back_through(beta_change(), in.beta))
                   : stage.result(d_in.b, in.b, main_form()),
      .w = stage.result(d_in.w, in.w, main_form()),
      .initial_state = stage.result_state(d_in.initial_state),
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
  if (call_.options.normalize) plan.d_denominators = workspace.take<float>(rows());

  if (chunked_ != nullptr) {
    // A copy, so that one backward's flags do not slow or change the next from the same forward.
    plan.spoiled = workspace.take<int>(states());
    stage.before.chores = {.earlier_flags = plan.saved.spoiled, .flags = plan.spoiled, .flag_count = states()};
    // Heads are redone after the chunked kernels, in the same memory. They may always have a byte for each value.
    const std::size_t shared = chunked::backward_scratch_bytes(*chunked_, plan.problem);
    const std::size_t budget = std::max<std::size_t>(shared, rows() * sizes_.value_size);
    plan.scratch_bytes = std::max(shared, portable::scratch_bytes(plan.problem, budget));
  } else {
    plan.scratch_bytes = portable::scratch_bytes(plan.problem, kCheckpointBudget);
  }
  plan.scratch = workspace.take(plan.scratch_bytes);
  return plan;
}

std::size_t Dispatch::saved_bytes() const {
  Arena saved;
  cut_saved(saved);
  return saved.used();
}

std::size_t Dispatch::workspace_bytes(const ops::Outputs& out) const {
  Arena saved, workspace;
  plan_forward(out, saved, workspace);
  return workspace.used();
}

std::size_t Dispatch::workspace_bytes(const ops::Outputs& d_out, const ops::Inputs& d_in) const {
  Arena saved, workspace;
  plan_backward(d_out, d_in, saved, workspace);
  return workspace.used();
}

void Dispatch::forward(Queue& queue, const ops::Outputs& out, ops::Memory memory) const {
  Arena saved(memory.saved.data()), workspace(memory.workspace.data());
  const Plan plan = plan_forward(out, saved, workspace);
  check_addresses(call_, out);
  check_room("saved memory", memory.saved, saved);
  check_room("workspace", memory.workspace, workspace);

  staging::launch(queue, plan.stage.before);
  if (call_.options.normalize) {
    staging::launch_denominators(queue, {plan.problem, plan.saved.denominators, view_of(call_.inputs.initial_key_sum),
                                         view_of(out.final_key_sum)});
  }
  if (chunked_ != nullptr)
    chunked::forward(*chunked_, queue, plan.problem, plan.out, plan.saved.chunked, call_.options.for_backward,
                     plan.scratch, plan.saved.spoiled);
  if (runs_portable()) portable::forward(queue, plan.problem, plan.out, plan.saved.spoiled);
  staging::launch(queue, plan.stage.after);
}

void Dispatch::backward(Queue& queue, const ops::Outputs& d_out, const ops::Inputs& d_in, ops::Memory memory) const {
  Arena saved(memory.saved.data()), workspace(memory.workspace.data());
  const Plan plan = plan_backward(d_out, d_in, saved, workspace);
  check_addresses(call_, d_out, d_in);
  check_room("saved memory", memory.saved, saved);
  check_room("workspace", memory.workspace, workspace);

  staging::launch(queue, plan.stage.before);
  if (chunked_ != nullptr)
    chunked::backward(*chunked_, queue, plan.problem, plan.out, plan.d_in, plan.saved.chunked, plan.scratch,
                      plan.spoiled);
  if (runs_portable())
    portable::backward(queue, plan.problem, plan.out, plan.d_in, plan.scratch, plan.scratch_bytes, plan.spoiled);
  if (call_.options.normalize) {
    staging::launch_denominators_backward(
        queue,
        {plan.problem, plan.saved.denominators, view_of(call_.inputs.initial_key_sum), view_of(d_out.final_key_sum),
         view_of(d_in.initial_key_sum), plan.d_in.q, plan.d_in.k, plan.d_denominators});
  }
  staging::launch(queue, plan.stage.after);
  staging::launch(queue, plan.gate_sums);
}

}  // namespace warpvet::recurrence
