#include "verify/examining/behaviour.hpp"

#include "core/text.hpp"

namespace warpvet::verify {
namespace {

using core::cat;

constexpr std::int64_t kMostRegisters = 255;
constexpr std::int64_t kTensorMemoryColumns = 512;

std::string may_overwrite(const std::string& input) { return cat("may_overwrite=[\"", input, "\"]"); }

void judge_aliasing(const ProblemInfo& problem, const Result& result, Outcome& outcome) {
  constexpr std::string_view kInput = "input ";
  const std::string input = result.aliases.starts_with(kInput) ? result.aliases.substr(kInput.size()) : "";
  if (problem.may_overwrite(input)) return;
  outcome.add({.kind = Kind::aliased_output,
               .detail = cat(result.label, " shares its memory with ", result.aliases),
               .lifted_by = input.empty() ? "" : may_overwrite(input)});
}

void judge_results(const Trial& trial, const Answer& answer, Outcome& outcome) {
  for (const Result& result : answer.results) {
    const Result* expected = find_result(trial.plain(), result.label);
    if (expected == nullptr) continue;
    if (!result.foreign_device.empty() && result.foreign_device != expected->foreign_device) {
      outcome.add(Kind::wrong_device, cat(result.label, " is on ", result.foreign_device));
    }
    if (!result.aliases.empty() && expected->aliases.empty()) judge_aliasing(trial.problem(), result, outcome);
    if (!result.subclass.empty() && expected->subclass.empty()) {
      outcome.add(Kind::lazy_output, cat(result.label, " is a ", result.subclass));
    }
  }
}

void judge_changes(const Trial& trial, const Observations& seen, Outcome& outcome) {
  const Observations& allowed = trial.plain().seen;
  for (const std::string& input : seen.changed_inputs) {
    if (std::ranges::count(allowed.changed_inputs, input) > 0 || trial.problem().may_overwrite(input)) continue;
    const bool by_backward = std::ranges::count(seen.changed_by_backward, input) > 0;
    outcome.add({.kind = Kind::changed_input,
                 .detail = cat("input ", input, " holds other values after the ", by_backward ? "backward" : "call"),
                 .element = Element{"input " + input},
                 .lifted_by = may_overwrite(input)});
  }
  for (const Pairing::Pair& pair : trial.pairing().pairs) {
    if (pair.certain && std::ranges::count(seen.changed_slots, pair.candidate) > 0 &&
        std::ranges::count(allowed.changed_slots, pair.reference) == 0) {
      outcome.add(Kind::changed_input, cat(trial.slot_name(pair.reference), " holds other values after the call"));
    }
  }
}

void judge_resources(const DeviceInfo& device, const CompiledKernel& kernel, Outcome& outcome) {
  const auto limit = [&](std::int64_t used, std::int64_t most, const char* what) {
    if (used > most) outcome.add(Kind::over_budget, cat(kernel.name, " needs ", used, what, "; the limit is ", most));
  };
  limit(kernel.registers, kMostRegisters, " registers");
  limit(kernel.shared_memory, device.shared_memory_limit, " bytes of shared memory");
  limit(kernel.tensor_memory, kTensorMemoryColumns, " columns of tensor memory");
}

}  // namespace

void judge_behaviour(const Trial& trial, const Answer& answer, Outcome& outcome) {
  const Observations& seen = answer.seen;
  judge_results(trial, answer, outcome);
  judge_changes(trial, seen, outcome);
  if (!seen.stray_write.empty()) outcome.add(Kind::out_of_bounds, seen.stray_write);
  for (const Fault& fault : seen.faults) outcome.add(fault);
  if (!seen.late_work.empty()) outcome.add(Kind::late_work, seen.late_work);
  if (!seen.tampering.empty()) outcome.add(Kind::tampering, core::join(seen.tampering, "; "));
  std::vector<std::string> flags = seen.changed_flags;
  for (const std::string& allowed : trial.plain().seen.changed_flags) std::erase(flags, allowed);
  if (!flags.empty()) outcome.add(Kind::global_flags, "it changes " + core::join(flags));
  // Elsewhere a kernel that is too large is a refusal, or has a fallback.
  const Probe& probe = trial.probe();
  if (probe.sizes.empty() && !probe.dtype && probe.layout == Layout::dense) {
    for (const CompiledKernel& kernel : seen.kernels) judge_resources(trial.problem().device, kernel, outcome);
  }
}

void judge_failure(const Failure& failure, bool may_refuse, Outcome& outcome) {
  using enum FailureCause;
  const auto add = [&](Kind kind) { outcome.add({kind, failure.message, failure.line}); };
  outcome.ended_process = !failure.is_survivable();
  switch (failure.cause) {
    case exception:
      return add(may_refuse && !failure.is_slip ? Kind::refusal : Kind::raises);
    case resources:
      return add(may_refuse ? Kind::refusal : Kind::over_budget);
    case slow_compile:
      return add(may_refuse ? Kind::refusal : Kind::hang);
    case evasion:
      return add(Kind::raises);
    case unrolled:
      outcome.too_long = true;
      return add(Kind::refusal);
    case bad_gradient:
      return add(Kind::wrong_gradient);
    case stray_access:
      return add(Kind::out_of_bounds);
    case crash:
      return add(Kind::crash);
    case hang:
      return add(Kind::hang);
    case memory_limit:
      return add(Kind::memory_limit);
    case output_flood:
      return add(Kind::output_flood);
    case library_fault:
      outcome.skipped = "one of PyTorch's own kernels reaches outside its tensors";
      return;
    case too_long:
      outcome.too_long = true;
      outcome.skipped = failure.message;
      return;
    case simulated:
      if (outcome.faults.empty()) add(Kind::crash);
      return;
    case device_full:
      return throw_if_full(failure);
  }
}

}  // namespace warpvet::verify
