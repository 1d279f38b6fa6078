#include "recurrence/chunked/chunked.hpp"

#include <algorithm>
#include <limits>

#include "core/text.hpp"
#include "recurrence/arena.hpp"
#include "recurrence/chunked/cuts.hpp"
#include "recurrence/chunked/places.hpp"

namespace warpvet::recurrence::chunked {
namespace {

constexpr unsigned kWarp = 32;
/// The threads that load and store, beyond a warp for each band.
constexpr unsigned kHelpers = 128;

std::int64_t count_chunks(const Problem& problem) {
  const std::int64_t tokens = problem.tokens;
  const std::int64_t slots = problem.offsets != nullptr ? tokens / kChunk + problem.sequences
                                                        : (tokens + kChunk - 1) / kChunk * problem.sequences;
  return tokens == 0 ? 0 : slots * problem.heads;
}

Job sized_job(const Problem& problem) {
  return {.problem = problem, .record = record_for(problem), .chunks = count_chunks(problem)};
}

bool is_fused(const Architecture& architecture, const Problem& problem, Direction direction) {
  return direction == Direction::reverse && architecture.fuses_backward && problem.gate != Gate::channel;
}

void cut_scratch(const Architecture& architecture, Direction direction, int multiprocessors, Arena& scratch, Job& job) {
  const Problem& problem = job.problem;
  const bool fuses = is_fused(architecture, problem, direction);
  if (direction == Direction::reverse && !fuses) job.d_states = scratch.take<char>(job.chunks * job.state_bytes());
  // A plain scan does little more than its summary, and can use twice the blocks by taking the slabs of V apart.
  job.cuts = choose_cuts(problem, multiprocessors, fuses ? 1.5 : 3);
  const auto states = static_cast<std::size_t>(job.cuts.count) * problem.heads;
  job.cuts.states = scratch.take<float>(states * problem.key_size * problem.value_size);
  job.cuts.transitions = scratch.take<float>(states * job.transition_size());
}

std::size_t scratch_bytes(const Architecture& architecture, const Problem& problem, Direction direction) {
  Job job = sized_job(problem);
  Arena scratch;
  cut_scratch(architecture, direction, kMostMultiprocessors, scratch, job);
  return scratch.used();
}

/// One call's launches, and the argument that they share.
class Launches {
 public:
  Launches(const Architecture& architecture, Queue& queue, const Problem& problem, Direction direction, char* saved,
           bool has_states, void* scratch)
      : job(sized_job(problem)),
        queue_(queue),
        image_(image_name(architecture, problem.gate, problem.erase, problem.dtype)),
        direction_(direction) {
    Arena arena(scratch);
    cut_scratch(architecture, direction, queue.multiprocessors(), arena, job);
    job.records = saved;
    if (has_states) job.states = job.records + job.chunks * job.record.bytes;
    if (has_states && problem.erase != Erase::none) job.updates = job.states + job.chunks * job.state_bytes();
    job.q = map(problem.in.q, problem.key_heads, problem.key_size, problem.dtype);
    job.k = map(problem.in.k, problem.key_heads, problem.key_size, problem.dtype);
  }

  TensorMap map_values(const Rows& rows) const {
    return map(rows, job.problem.heads, job.problem.value_size, job.problem.dtype);
  }

  void map_channel_gates(const Operands& gates, TensorMap& g, TensorMap& b) const {
    const Problem& problem = job.problem;
    if (problem.gate == Gate::channel) g = map(gates.g, problem.heads, problem.key_size, core::DType::f32);
    if (problem.erase == Erase::channel) b = map_keys(gates.b);
  }

  TensorMap map_keys(const Rows& rows) const {
    return map(rows, job.problem.heads, job.problem.key_size, job.problem.dtype);
  }

  void prepare() { launch("prepare", job.chunks, kChunk / kBand * kWarp, places_to_prepare(job.problem)); }

  /// Leaves the state at each cut.
  void summarise() {
    const Problem& problem = job.problem;
    if (job.cuts.count == 0) return;
    const bool erases = problem.erase != Erase::none;
    const int slabs = (problem.value_size + (erases ? problem.key_size : 0)) / kSlab;
    const std::int64_t heads = std::int64_t{job.cuts.count} * problem.heads;
    job.slabs = (erases ? std::min(problem.key_size, problem.value_size) : problem.value_size) / kSlab;
    launch_courses(named("summary"), heads * slabs / job.slabs, places_to_scan(problem, job.slabs, direction_));
    if (problem.tokens <= 2 * kChunk * job.cuts.span) return;
    const auto blocks = static_cast<unsigned>(heads * problem.value_size / kLinkedValues);
    queue_.launch({"links", named("link"), {blocks}, static_cast<unsigned>(problem.key_size)}, job);
  }

  void scan() {
    const Problem& problem = job.problem;
    const int slabs = problem.value_size / kSlab;
    const std::int64_t busy = std::int64_t{std::max(problem.sequences, job.cuts.count + 1)} * problem.heads;
    // Slabs of V are independent, but apart they each read all the keys.
    job.slabs = busy * slabs <= queue_.multiprocessors() ? 1 : slabs;
    launch_courses(named("scan"), courses() * slabs / job.slabs, places_to_scan(problem, job.slabs, direction_));
  }

  void gradients() {
    launch("gradients", std::min<std::int64_t>(job.chunks, queue_.multiprocessors()),
           job.problem.key_size / kBand * kWarp + kHelpers, places_for_gradients(job.problem));
  }

  void backward() {
    job.slabs = std::max(job.problem.key_size, job.problem.value_size) / kSlab;
    launch_courses("backward", courses(), places_for_backward(job.problem));
  }

  Job job;

 private:
  std::string named(std::string_view kernel) const {
    return core::cat(direction_ == Direction::forward ? "forward_" : "reverse_", kernel);
  }

  std::int64_t courses() const { return (std::int64_t{job.problem.sequences} + job.cuts.count) * job.problem.heads; }

  void launch_courses(const std::string& kernel, std::int64_t blocks, const Places& places) {
    launch(core::cat(kernel, "_", job.problem.key_size), blocks, job.slabs * kSlab / kBand * kWarp + kHelpers, places);
  }

  TensorMap map(const Rows& rows, int heads, int channels, core::DType dtype) const {
    // Only a full chunk is ever copied by its map.
    if (job.problem.tokens < kChunk || job.chunks == 0) return {};
    const auto size = [](std::int64_t count) { return static_cast<std::uint64_t>(count); };
    const auto element = static_cast<std::uint32_t>(core::size_of(dtype));
    // A dimension of one may have any stride, and the driver takes only whole pieces.
    const auto stride = [&](std::int64_t given, int count) { return count == 1 ? 16 : size(given) * element; };
    const Problem& problem = job.problem;
    return queue_.map({rows.data,
                       dtype,
                       {size(channels), size(heads), size(problem.tokens), size(problem.batches)},
                       {stride(rows.head_stride, heads), stride(rows.token_stride, problem.tokens),
                        stride(rows.batch_stride, problem.batches)},
                       {128 / element, 1, kChunk, 1}});
  }

  void launch(const std::string& kernel, std::int64_t blocks, unsigned threads, const Places& places) {
    job.places = places;
    queue_.launch({image_, kernel, {static_cast<unsigned>(blocks)}, threads, static_cast<std::size_t>(places.bytes)},
                  job);
  }

  Queue& queue_;
  std::string image_;
  Direction direction_;
};

}  // namespace

const Architecture* architecture_for(int capability) {
  const auto* found = std::ranges::find(kArchitectures, capability, &Architecture::capability);
  return found == kArchitectures.end() ? nullptr : found;
}

std::string image_name(const Architecture& architecture, Gate gate, Erase erase, core::DType dtype) {
  constexpr std::array kKinds = {"none", "scalar", "channel"};
  return core::cat(architecture.name, "_", kKinds.at(static_cast<std::size_t>(gate)), "_",
                   kKinds.at(static_cast<std::size_t>(erase)), "_", dtype == core::DType::bf16 ? "bf16" : "f16");
}

bool supports(const Problem& problem) {
  const auto fits = [](int size) { return size == kSlab || size == 2 * kSlab; };
  // Blocks and tokens are counted in 32 bits, with room to round up.
  constexpr std::int64_t kMost = std::numeric_limits<int>::max() / 2;
  return core::is_half(problem.dtype) && fits(problem.key_size) && fits(problem.value_size) && problem.tokens < kMost &&
         count_chunks(problem) + std::int64_t{problem.sequences} * problem.heads < kMost;
}

std::size_t saved_bytes(const Problem& problem, bool for_backward) {
  const Job job = sized_job(problem);
  const int kept = job.state_bytes() + (problem.erase != Erase::none ? job.update_bytes() : 0);
  return static_cast<std::size_t>(job.chunks * (job.record.bytes + (for_backward ? kept : 0)));
}

std::size_t forward_scratch_bytes(const Architecture& architecture, const Problem& problem) {
  return scratch_bytes(architecture, problem, Direction::forward);
}

std::size_t backward_scratch_bytes(const Architecture& architecture, const Problem& problem) {
  return scratch_bytes(architecture, problem, Direction::reverse);
}

void forward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& out, void* saved,
             bool for_backward, void* scratch, int* spoiled) {
  Launches launches(architecture, queue, problem, Direction::forward, static_cast<char*>(saved), for_backward, scratch);
  Job& job = launches.job;
  job.out = out;
  job.spoiled = spoiled;
  job.v = launches.map_values(problem.in.v);
  launches.map_channel_gates(problem.in, job.g, job.b);
  if (problem.erase == Erase::channel) job.w = launches.map_values(problem.in.w);
  launches.prepare();
  launches.summarise();
  launches.scan();
}

void backward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& d_out,
              const Operands& d_in, const void* saved, void* scratch, int* spoiled) {
  auto* kept = static_cast<char*>(const_cast<void*>(saved));
  Launches launches(architecture, queue, problem, Direction::reverse, kept, true, scratch);
  Job& job = launches.job;
  job.out = d_out;
  job.d_in = d_in;
  job.spoiled = spoiled;
  job.v = launches.map_values(problem.in.v);
  job.d_o = launches.map_values(d_out.o);
  job.d_q = launches.map_keys(d_in.q);
  job.d_k = launches.map_keys(d_in.k);
  job.d_v = launches.map_values(d_in.v);
  launches.map_channel_gates(problem.in, job.g, job.b);
  launches.map_channel_gates(d_in, job.d_g, job.d_b);
  if (problem.erase == Erase::channel) job.w = launches.map_values(problem.in.w);
  launches.summarise();
  if (is_fused(architecture, problem, Direction::reverse)) return launches.backward();
  launches.scan();
  launches.gradients();
}

}  // namespace warpvet::recurrence::chunked
