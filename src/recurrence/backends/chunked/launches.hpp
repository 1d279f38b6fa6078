// The launches of one pass over the sequences, and the argument that they share.
#pragma once

#include <algorithm>

#include "recurrence/backends/chunked/cuts.hpp"
#include "recurrence/backends/chunked/images.hpp"
#include "recurrence/backends/chunked/job.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::chunked {

/// Whether the reverse scan and the gradients are one kernel. For a gate on each channel the gradients are most of the
/// work, and with few segments only a kernel of their own can fill the GPU.
inline bool fuses_backward(const Config& config, const Job& job, int multiprocessors) {
  if (!config.fuses() || job.value_slabs > kMostSlabs) return false;
  if (!config.has_channel_gate() || job.problem.is_batch_invariant) return true;
  const auto segments = std::max<std::int64_t>(job.problem.sequences * job.problem.heads, job.chunks / kLeastSpan);
  return 2 * segments > std::min(multiprocessors, kMostMultiprocessors);
}

/// Whether `channel_scan` stands for `prepare` and the forward scan. Blocks that shared a head would each prepare it,
/// and with few heads only `prepare` can fill the GPU.
inline bool scans_channels(const Config& config, const Job& job, int multiprocessors) {
  return config.scans_channels() && job.value_slabs <= kMostSlabs && job.cuts.count == 0 &&
         !job.problem.is_batch_invariant &&
         2 * job.problem.sequences * job.problem.heads > std::min(multiprocessors, kMostMultiprocessors);
}

class Launches {
 public:
  /// The job has all but its tensor maps, and what differs from launch to launch.
  Launches(Queue& queue, const Config& config, const Job& job, Direction direction);

  /// Gives o, or with no rows for it only what the job keeps.
  void forward();
  void backward();
  /// Gives only the gradient of the initial state.
  void reverse_states();

 private:
  void summarise();
  void scan(bool has_results);
  void gradients();

  std::string named(std::string_view kernel) const;
  std::int64_t segments() const;
  TensorMap map(const Rows& rows, int heads, int channels, core::DType dtype) const;
  void launch_scan(std::int64_t blocks);
  void launch(const std::string& kernel, std::int64_t blocks, int threads, std::size_t shared_bytes);

  Job job_;
  Queue& queue_;
  const Sizes& sizes_;
  std::string image_;
  Config config_;
  Direction direction_;
};

}  // namespace warpvet::recurrence::chunked
