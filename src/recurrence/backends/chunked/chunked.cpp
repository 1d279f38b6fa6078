// What each pass keeps, and where.
#include "recurrence/backends/chunked/chunked.hpp"

#include <algorithm>
#include <bit>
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
      : config{architecture, problem.gate, problem.erase,
               static_cast<int>(std::bit_ceil(static_cast<unsigned>(slabs_of(problem.key_size))))},
        job_{.problem = problem,
             .key_slabs = config.key_slabs,
             .value_slabs = slabs_of(problem.value_size),
             .chunks = count_chunks(problem)} {}

  /// What the gradients need of a chunk.
  std::size_t kept_bytes() const { return sizes_of(config).record + job_.state_bytes() + update_bytes(); }

  Job forward(void* saved, Arena& scratch, int multiprocessors) const {
    Job job = job_;
    place_cuts(job, scratch, multiprocessors, kScanBreakEven);
    if (job.problem.keeps_states) {
      place_kept(job, saved);
    } else if (!config.fuses() && !scans_channels(config, job, multiprocessors)) {
      job.records = scratch.take(job.chunks * sizes_of(config).record);
    }
    return job;
  }

  /// The forward that finds the states again, if they were not kept, and the backward.
  std::pair<Job, Job> backward(void* saved, Arena& scratch, int multiprocessors) const {
    Job job = job_;
    place_kept(job, job.problem.keeps_states ? saved : scratch.take(job.chunks * kept_bytes()));
    Job again = job;
    if (!job.problem.keeps_states) place_cuts(again, scratch, multiprocessors, kScanBreakEven);
    const bool fuses = fuses_backward(config, job);
    if (!fuses) job.d_states = scratch.take<char>(job.chunks * job.state_bytes());
    if (config.key_parts() > 1) {
      job.part_sums = scratch.take<PartSums>(job.chunks * config.key_parts());
      if (config.erases()) job.d_y_rows = dense_values(scratch);
    }
    place_cuts(job, scratch, multiprocessors, fuses ? kFusedBreakEven : kScanBreakEven);
    return {again, job};
  }

  Config config;

 private:
  // A plain scan does little more than its summary, and can use twice the blocks by taking the slabs of V apart.
  static constexpr double kScanBreakEven = 3;
  static constexpr double kFusedBreakEven = 1.5;

  int update_bytes() const { return config.erases() ? job_.update_bytes() : 0; }

  void place_kept(Job& job, void* memory) const {
    Arena arena(memory);
    job.states = arena.take<char>(job.chunks * job.state_bytes());
    if (config.erases()) job.updates = arena.take<char>(job.chunks * update_bytes());
    job.records = arena.take(job.chunks * sizes_of(config).record);
  }

  static void place_cuts(Job& job, Arena& scratch, int multiprocessors, double break_even) {
    job.cuts = choose_cuts(job.problem, multiprocessors, break_even);
    const auto states = static_cast<std::size_t>(job.cuts.count) * job.problem.heads;
    job.cuts.states = scratch.take<float>(states * job.state_size());
    job.cuts.transitions = scratch.take<float>(states * job.transition_size());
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
  ChunkedBackend(Architecture kernels, int keys) : architecture(kernels), most_keys(keys) {}

  std::string refusal(const Problem& problem) const override {
    if (!core::is_half(problem.dtype) || problem.key_size < kLeastKeys || problem.key_size > most_keys ||
        problem.key_size % kSizeStep != 0 || problem.value_size % kSizeStep != 0) {
      return core::cat("the chunked kernels take bfloat16 or float16, with K from ", kLeastKeys, " to ", most_keys,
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

  /// Each sequence may end in a chunk that is not full.
  ByteRates saved_bytes(const Problem& problem) const override {
    if (!problem.keeps_states) return {};
    const std::size_t each = Plan(architecture, problem).kept_bytes();
    return {.token = (each + kChunk - 1) / kChunk, .sequence = each};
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
    Launches(queue, plan.config, job, Direction::reverse).backward();
  }

  Architecture architecture;
  int most_keys;
};

const ChunkedBackend* find(int capability) {
  static const ChunkedBackend hopper(Architecture::sm90, 256);
  // A wider state and its operands would not fit in tensor memory.
  static const ChunkedBackend blackwell(Architecture::sm100, 128);
  return capability == 90 ? &hopper : capability == 100 || capability == 103 ? &blackwell : nullptr;
}

}  // namespace

const Backend* backend_for(int capability) { return find(capability); }

bool needs_self_test(int capability) {
  const ChunkedBackend* found = find(capability);
  return found != nullptr && found->architecture == Architecture::sm100;
}

std::vector<std::string> image_names(int capability) {
  std::vector<std::string> names;
  const ChunkedBackend* found = find(capability);
  for (int slabs = 1; found != nullptr && slabs * kSlab <= found->most_keys; slabs *= 2) {
    for (const MemberKinds& member : kMembers) {
      for (const core::DType dtype : {core::DType::bf16, core::DType::f16})
        names.push_back(image_name({found->architecture, member.gate, member.erase, slabs}, dtype));
    }
  }
  return names;
}

}  // namespace warpvet::recurrence::chunked
