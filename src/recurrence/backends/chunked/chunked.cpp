// What each pass keeps, and where.
#include "recurrence/backends/chunked/chunked.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "core/float_format.hpp"
#include "core/text.hpp"
#include "recurrence/backends/chunked/cuts.hpp"
#include "recurrence/backends/chunked/launches.hpp"
#include "recurrence/plan/arena.hpp"
#include "recurrence/plan/call.hpp"

namespace warpvet::recurrence::chunked {
namespace {

/// Keys with fewer channels overlap so much that DeltaNet's roundings pass their bound.
constexpr int kLeastKeys = 16;

std::int64_t count_chunks(const Problem& problem) {
  const std::int64_t tokens = problem.tokens;
  const std::int64_t slots = problem.offsets != nullptr ? tokens / kChunk + problem.sequences
                                                        : (tokens + kChunk - 1) / kChunk * problem.sequences;
  return tokens == 0 ? 0 : slots * problem.heads;
}

/// The jobs of a call, with their memory.
class Plan {
 public:
  Plan(Architecture architecture, const Problem& problem)
      : config(config_for(architecture, problem.gate, problem.erase, problem.key_size, problem.value_size)),
        job_{.problem = problem,
             .key_slabs = config.key_slabs,
             .value_slabs = slabs_of(problem.value_size),
             .chunks = count_chunks(problem)} {}

  /// What the gradients need of a chunk.
  std::size_t kept_bytes() const { return sizes_of(config).record + job_.state_bytes() + update_bytes(); }

  /// Each sequence may end in a chunk that is not full.
  ByteRates kept_rates() const {
    const std::size_t each = kept_bytes();
    const std::size_t transition = config.erases() ? sizeof(float) * job_.transition_size() : 0;
    ByteRates rates{.token = (each + kChunk - 1) / kChunk, .sequence = each};
    if (job_.problem.is_batch_invariant) {
      rates.token += transition / kInvariantSpan / kChunk;
    } else {
      rates.capped_token = transition / kLeastSpan / kChunk;
      rates.cap = transition * kMostMultiprocessors;
    }
    return rates;
  }

  Job forward(void* saved, Arena& scratch, int multiprocessors) const {
    Job job = job_;
    Arena kept(saved);
    const bool keeps = job.problem.keeps_states;
    place_cuts(job, scratch, keeps && config.erases() ? kept : scratch, multiprocessors, kScanBreakEven);
    if (keeps) {
      place_kept(job, kept);
    } else if (!config.scans_prepare() && !scans_channels(config, job, multiprocessors)) {
      job.records = scratch.take(job.chunks * sizes_of(config).record);
    }
    return job;
  }

  /// The forward, which finds the states again if they were not kept, and the backward.
  std::pair<Job, Job> backward(void* saved, Arena& scratch, int multiprocessors) const {
    Job again = job_;
    if (again.problem.keeps_states) {
      Arena spent;
      again = forward(saved, spent, multiprocessors);
    } else {
      place_cuts(again, scratch, scratch, multiprocessors, kScanBreakEven);
      place_kept(again, scratch);
    }
    Job job = again;
    const bool fuses = fuses_backward(config, job, multiprocessors);
    if (!fuses) job.d_states = scratch.take<char>(job.chunks * job.state_bytes());
    if (config.key_parts() > 1) {
      job.part_sums = scratch.take<PartSums>(job.chunks * config.key_parts());
      if (config.erases()) job.d_y_rows = dense_values(scratch);
    }
    place_cuts(job, scratch, scratch, multiprocessors, fuses ? kFusedBreakEven : kScanBreakEven);
    if (config.erases() && again.cuts.count > 0) {
      job.cuts.forward_transitions = again.cuts.transitions;
      job.cuts.forward_least = again.cuts.least;
    }
    return {again, job};
  }

  Config config;

 private:
  // A plain scan does little more than its summary, and can use twice the blocks by taking the slabs of V apart.
  static constexpr double kScanBreakEven = 3;
  static constexpr double kFusedBreakEven = 1.5;

  int update_bytes() const { return config.erases() ? job_.update_bytes() : 0; }

  void place_kept(Job& job, Arena& arena) const {
    job.states = arena.take<char>(job.chunks * job.state_bytes());
    if (config.erases()) job.updates = arena.take<char>(job.chunks * update_bytes());
    job.records = arena.take(job.chunks * sizes_of(config).record);
  }

  static void place_cuts(Job& job, Arena& scratch, Arena& transitions, int multiprocessors, double break_even) {
    job.cuts = choose_cuts(job.problem, multiprocessors, break_even);
    const auto states = static_cast<std::size_t>(job.cuts.count) * job.problem.heads;
    job.cuts.states = scratch.take<float>(states * job.state_size());
    job.cuts.transitions = transitions.take<float>(states * job.transition_size());
  }

  Rows dense_values(Arena& scratch) const {
    const Problem& problem = job_.problem;
    const std::int64_t token = std::int64_t{problem.heads} * problem.value_size, batch = token * problem.tokens;
    return {scratch.take<std::uint16_t>(batch * problem.batches), batch, token, problem.value_size};
  }

  Job job_;
};

class ChunkedBackend final : public Backend {
 public:
  explicit ChunkedBackend(Architecture kernels) : architecture(kernels) {}

  std::string refusal(const Problem& problem) const override {
    if (!core::is_half(problem.dtype) || problem.key_size < kLeastKeys || problem.key_size > kMostKeys ||
        problem.key_size % kSizeStep != 0 || problem.value_size % kSizeStep != 0) {
      return core::cat("the chunked kernels take bfloat16 or float16, with K from ", kLeastKeys, " to ", kMostKeys,
                       " and both K and V multiples of ", kSizeStep, ", and got ",
                       core::kDTypeNames.at(static_cast<int>(problem.dtype)), " with ", problem.key_size, " and ",
                       problem.value_size);
    }
    // Blocks and tokens are counted in 32 bits, with room to round up.
    constexpr std::int64_t kMost = std::numeric_limits<int>::max() / 2;
    const std::int64_t states = std::int64_t{problem.sequences} * problem.heads;
    const bool fits = problem.tokens < kMost && count_chunks(problem) + states * slabs_of(problem.value_size) < kMost;
    return fits ? "" : "the chunked kernels cannot count so many tokens or sequences";
  }

  bool needs_aligned_rows() const override { return true; }
  bool may_spoil() const override { return true; }

  ByteRates saved_bytes(const Problem& problem) const override {
    return problem.keeps_states ? Plan(architecture, problem).kept_rates() : ByteRates{};
  }

  std::size_t forward_scratch_bytes(const Problem& problem) const override {
    Arena scratch;
    Plan(architecture, problem).forward(nullptr, scratch, kMostMultiprocessors);
    return scratch.used();
  }

  std::size_t backward_scratch_bytes(const Problem& problem) const override {
    Arena scratch;
    Plan(architecture, problem).backward(nullptr, scratch, kMostMultiprocessors);
    return scratch.used();
  }

  void forward(Queue& queue, const Problem& problem, const Outputs& out, const Buffers& buffers) const override {
    const Plan plan(architecture, problem);
    Arena scratch(buffers.scratch.data());
    Job job = plan.forward(buffers.saved, scratch, queue.multiprocessors());
    job.out = out;
    if (buffers.wants_only_states) job.out.o = {};
    job.spoiled = buffers.spoiled;
    job.scrubbed = buffers.scrubbed;
    Launches(queue, plan.config, job, Direction::forward).forward();
  }

  void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in,
                const Buffers& buffers) const override {
    const Plan plan(architecture, problem);
    Arena scratch(buffers.scratch.data());
    auto [again, job] = plan.backward(buffers.saved, scratch, queue.multiprocessors());
    again.spoiled = job.spoiled = buffers.spoiled;
    again.scrubbed = job.scrubbed = buffers.scrubbed;
    if (!problem.keeps_states) Launches(queue, plan.config, again, Direction::forward).forward();
    job.out = d_out;
    job.d_in = d_in;
    if (job.d_y_rows.data == nullptr) job.d_y_rows = d_in.v;
    Launches launches(queue, plan.config, job, Direction::reverse);
    if (buffers.wants_only_states) return launches.reverse_states();
    launches.backward();
  }

  Architecture architecture;
};

Architecture architecture_of(int capability) {
  if (capability == 90) return Architecture::sm90;
  return capability == 100 || capability == 103 ? Architecture::sm100 : Architecture::sm80;
}

}  // namespace

const Backend& backend_for(int capability) {
  static const std::array all = {ChunkedBackend(Architecture::sm80), ChunkedBackend(Architecture::sm90),
                                 ChunkedBackend(Architecture::sm100)};
  return all.at(static_cast<std::size_t>(architecture_of(capability)));
}

bool needs_self_test(int capability) { return architecture_of(capability) == Architecture::sm100; }

std::vector<std::string> image_names(int capability) {
  std::vector<std::string> names;
  for (int keys = kSlab; keys <= kMostKeys; keys *= 2) {
    for (const MemberKinds& member : kMembers) {
      for (const core::DType dtype : {core::DType::bf16, core::DType::f16})
        names.push_back(
            image_name(config_for(architecture_of(capability), member.gate, member.erase, keys, keys), dtype));
    }
  }
  return names;
}

}  // namespace warpvet::recurrence::chunked
