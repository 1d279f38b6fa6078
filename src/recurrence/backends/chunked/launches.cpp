#include "recurrence/backends/chunked/launches.hpp"

#include <algorithm>

namespace warpvet::recurrence::chunked {
namespace {

constexpr int kWarpgroup = 128;

/// A warpgroup for each slab, and one that helps.
int threads_for(int slabs) { return (slabs + 1) * kWarpgroup; }

}  // namespace

Launches::Launches(Queue& queue, const Config& config, const Job& job, Direction direction)
    : job_(job),
      queue_(queue),
      sizes_(sizes_of(config)),
      image_(image_name(config, job.problem.dtype)),
      config_(config),
      direction_(direction) {
  if (job.scrubs() || config.architecture == Architecture::sm80) return;
  const Problem& problem = job.problem;
  const auto keys = [&](const Rows& rows, int heads) { return map(rows, heads, problem.key_size, problem.dtype); };
  const auto values = [&](const Rows& rows) { return map(rows, problem.heads, problem.value_size, problem.dtype); };
  const auto map_gates = [&](const Operands& gates, TensorMap& g, TensorMap& b) {
    if (problem.gate == Gate::channel) g = map(gates.g, problem.heads, problem.key_size, core::DType::f32);
    if (problem.erase == Erase::channel) b = keys(gates.b, problem.heads);
  };
  job_.q = keys(problem.in.q, problem.key_heads);
  job_.k = keys(problem.in.k, problem.key_heads);
  job_.v = values(problem.in.v);
  if (problem.erase == Erase::channel) job_.w = values(problem.in.w);
  map_gates(problem.in, job_.g, job_.b);
  if (direction == Direction::forward) return;
  job_.d_o = values(job.out.o);
  job_.d_q = keys(job.d_in.q, problem.heads);
  job_.d_k = keys(job.d_in.k, problem.heads);
  job_.d_v = values(job.d_in.v);
  if (problem.erase == Erase::channel) job_.d_w = values(job.d_in.w);
  job_.d_y = values(job.d_y_rows);
  map_gates(job.d_in, job_.d_g, job_.d_b);
}

void Launches::forward() {
  if (scans_channels(config_, job_, queue_.multiprocessors())) {
    job_.slabs = job_.value_slabs;
    return launch("channel_scan", segments(), threads_for(job_.slabs), sizes_.channel_scan);
  }
  if (!config_.scans_prepare()) launch("prepare", job_.chunks, kWarpgroup, sizes_.prepare);
  summarise();
  scan(job_.out.o.data != nullptr);
}

void Launches::backward() {
  summarise();
  if (fuses_backward(config_, job_, queue_.multiprocessors())) {
    job_.slabs = std::max(job_.key_slabs, job_.value_slabs);
    return launch("backward", segments(), threads_for(job_.slabs), sizes_.backward);
  }
  scan(true);
  gradients();
}

void Launches::reverse_states() {
  summarise();
  scan(false);
}

/// Leaves the state at each cut.
void Launches::summarise() {
  if (job_.cuts.count == 0) return;
  const Job whole = job_;
  const bool is_forward = direction_ == Direction::forward;
  const std::int64_t heads = std::int64_t{job_.cuts.count} * job_.problem.heads;
  job_.summarises = true;
  job_.states = job_.updates = nullptr;
  if (config_.scans_prepare() && is_forward) job_.records = nullptr;
  if (config_.pairs_summaries() && is_forward && job_.value_slabs <= kMostSlabs) {
    job_.slabs = std::max(job_.key_slabs, job_.value_slabs);
    launch("forward_summaries", heads, threads_for(job_.slabs), sizes_.forward_scan);
  } else {
    // A packed sequence may be long enough to be cut in the backward alone.
    const bool has_transitions = job_.cuts.forward_transitions != nullptr &&
                                 (job_.problem.offsets == nullptr || job_.cuts.forward_least <= job_.cuts.least);
    const bool finds_transitions = config_.erases() && !has_transitions;
    job_.slabs = std::min({kMostSlabs, job_.value_slabs, finds_transitions ? job_.key_slabs : kMostSlabs});
    job_.transition_blocks = finds_transitions ? job_.blocks_for(job_.key_slabs) : 0;
    launch_scan(heads * (job_.blocks_for(job_.value_slabs) + job_.transition_blocks));
  }
  if (job_.problem.tokens > 2 * kChunk * job_.cuts.span) {
    const auto blocks = static_cast<unsigned>(heads * job_.value_slabs * kSlab / kLinkedValues);
    queue_.launch({"links", named("link"), {blocks}, static_cast<unsigned>(job_.keys())}, job_);
  }
  job_ = whole;
}

void Launches::scan(bool has_results) {
  const Problem& problem = job_.problem;
  job_.has_results = has_results;
  const std::int64_t busy = std::int64_t{std::max(problem.sequences, job_.cuts.count + 1)} * problem.heads;
  // Slabs of V are independent, but apart they each read all the keys.
  job_.slabs = busy * job_.value_slabs <= queue_.multiprocessors() ? 1 : std::min(job_.value_slabs, kMostSlabs);
  const std::int64_t blocks = segments() * job_.blocks_for(job_.value_slabs);
  if (config_.has_thin_scans() && direction_ == Direction::forward && job_.slabs == 1)
    return launch(has_results ? "thin_scan" : "thin_states", blocks, 3 * kWarpgroup, sizes_.thin_scan);
  launch_scan(blocks);
}

void Launches::gradients() {
  const int parts = config_.key_parts();
  if (config_.architecture == Architecture::sm80) {
    launch("gradients", job_.chunks * parts, kWarpgroup, sizes_.gradients);
  } else {
    const std::int64_t teams = std::min<std::int64_t>(job_.chunks, std::max(queue_.multiprocessors() / parts, 1));
    launch("gradients", teams * parts, threads_for(config_.part_slabs()), sizes_.gradients);
  }
  const bool has_sums = job_.problem.normalises || job_.problem.gate == Gate::scalar || config_.erase == Erase::scalar;
  if (parts > 1 && has_sums) launch("join", job_.chunks, kJoiningThreads, 0);
}

std::string Launches::named(std::string_view kernel) const {
  return std::string(direction_ == Direction::forward ? "forward_" : "reverse_").append(kernel);
}

/// Of all the heads.
std::int64_t Launches::segments() const {
  return (std::int64_t{job_.problem.sequences} + job_.cuts.count) * job_.problem.heads;
}

TensorMap Launches::map(const Rows& rows, int heads, int channels, core::DType dtype) const {
  const Problem& problem = job_.problem;
  const auto size = [](std::int64_t count) { return static_cast<std::uint64_t>(count); };
  const auto element = static_cast<std::uint32_t>(core::size_of(dtype));
  // A dimension of one may have any stride, and the driver takes only whole pieces.
  const auto stride = [&](std::int64_t given, int count) { return count == 1 ? 16 : size(given) * element; };
  return queue_.map({rows.data,
                     dtype,
                     {size(channels), size(heads), size(problem.tokens), size(problem.batches)},
                     {stride(rows.head_stride, heads), stride(rows.token_stride, problem.tokens),
                      stride(rows.batch_stride, problem.batches)},
                     {128 / element, 1, kChunk, 1}});
}

void Launches::launch_scan(std::int64_t blocks) {
  const std::size_t shared_bytes = direction_ == Direction::forward ? sizes_.forward_scan : sizes_.reverse_scan;
  if (config_.architecture == Architecture::sm80) return launch(named("scan"), blocks, 32 * kMostBands, shared_bytes);
  launch(named(job_.has_results ? "scan" : "states"), blocks, threads_for(job_.slabs), shared_bytes);
}

void Launches::launch(const std::string& kernel, std::int64_t blocks, int threads, std::size_t shared_bytes) {
  queue_.launch({image_, kernel, {static_cast<unsigned>(blocks)}, static_cast<unsigned>(threads), shared_bytes}, job_);
}

}  // namespace warpvet::recurrence::chunked
