#include "recurrence/chunked/chunked.hpp"

#include <algorithm>
#include <limits>

#include "core/text.hpp"
#include "recurrence/chunked/places.hpp"

namespace warpvet::recurrence::chunked {
namespace {

constexpr unsigned kWarp = 32;

std::int64_t count_chunks(const Problem& problem) {
  const std::int64_t tokens = problem.tokens;
  const std::int64_t slots = problem.offsets != nullptr ? tokens / kChunk + problem.sequences
                                                        : (tokens + kChunk - 1) / kChunk * problem.sequences;
  return tokens == 0 ? 0 : slots * problem.heads;
}

Job sized_job(const Problem& problem) {
  return {.problem = problem, .record = record_for(problem), .chunks = count_chunks(problem)};
}

/// One call's launches, and the argument that they share.
class Launches {
 public:
  Launches(const Architecture& architecture, Queue& queue, const Problem& problem, char* saved, bool has_states)
      : job(sized_job(problem)),
        architecture_(architecture),
        queue_(queue),
        image_(image_name(architecture, problem.gate, problem.erase, problem.dtype)) {
    job.records = saved;
    if (has_states) job.states = job.records + job.chunks * job.record.bytes;
    if (has_states && problem.erase != Erase::none) job.updates = job.states + job.chunks * job.state_bytes();
    job.q = map(problem.in.q, problem.key_heads, problem.key_size, problem.dtype);
    job.k = map(problem.in.k, problem.key_heads, problem.key_size, problem.dtype);
    if (problem.gate == Gate::channel) job.g = map(problem.in.g, problem.heads, problem.key_size, core::DType::f32);
    if (problem.erase == Erase::channel) job.b = map(problem.in.b, problem.heads, problem.key_size, problem.dtype);
  }

  TensorMap map_values(const Rows& rows) const {
    return map(rows, job.problem.heads, job.problem.value_size, job.problem.dtype);
  }

  void prepare() { launch("prepare", job.chunks, kChunk / kBand * kWarp, places_to_prepare(job.problem)); }

  void scan(Direction direction) {
    const Problem& problem = job.problem;
    const int slabs = problem.value_size / kSlab;
    const std::int64_t heads = std::int64_t{problem.sequences} * problem.heads;
    // Slabs of V are independent, but apart they each read all the keys.
    job.slabs = heads * slabs <= queue_.multiprocessors() ? 1 : slabs;
    launch(core::cat(direction == Direction::forward ? "forward" : "reverse", "_scan_", problem.key_size),
           heads * slabs / job.slabs, job.slabs * kSlab / kBand * kWarp + architecture_.scan_helpers,
           places_to_scan(problem, job.slabs, direction));
  }

  void gradients() {
    launch("gradients", std::min<std::int64_t>(job.chunks, queue_.multiprocessors()),
           job.problem.key_size / kBand * kWarp + architecture_.gradient_helpers, places_for_gradients(job.problem));
  }

  Job job;

 private:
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

  const Architecture& architecture_;
  Queue& queue_;
  std::string image_;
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

std::size_t scratch_bytes(const Problem& problem) {
  const Job job = sized_job(problem);
  return static_cast<std::size_t>(job.chunks * job.state_bytes());
}

void forward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& out, void* saved,
             bool for_backward, int* spoiled) {
  Launches launches(architecture, queue, problem, static_cast<char*>(saved), for_backward);
  Job& job = launches.job;
  job.out = out;
  job.spoiled = spoiled;
  job.v = launches.map_values(problem.in.v);
  if (problem.erase == Erase::channel) job.w = launches.map_values(problem.in.w);
  launches.prepare();
  launches.scan(Direction::forward);
}

void backward(const Architecture& architecture, Queue& queue, const Problem& problem, const Outputs& d_out,
              const Operands& d_in, const void* saved, void* scratch, int* spoiled) {
  Launches launches(architecture, queue, problem, static_cast<char*>(const_cast<void*>(saved)), true);
  Job& job = launches.job;
  job.out = d_out;
  job.d_in = d_in;
  job.d_states = static_cast<char*>(scratch);
  job.spoiled = spoiled;
  job.d_o = launches.map_values(d_out.o);
  if (problem.erase == Erase::none) job.v = launches.map_values(problem.in.v);
  if (problem.erase != Erase::none) job.d_y = launches.map_values(d_in.v);
  launches.scan(Direction::reverse);
  launches.gradients();
}

}  // namespace warpvet::recurrence::chunked
