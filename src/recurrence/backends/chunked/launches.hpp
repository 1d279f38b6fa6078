// The launches of one pass over the sequences, and the argument that they share.
#pragma once

#include <algorithm>

#include "recurrence/backends/chunked/cuts.hpp"
#include "recurrence/backends/chunked/images.hpp"
#include "recurrence/backends/chunked/job.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::chunked {

/// Whether the reverse scan and the gradients are one kernel.
inline bool fuses_backward(const Config& config, const Job& job) {
  return config.fuses() && job.value_slabs <= kMostSlabs;
}

/// Whether `channel_scan` stands for `prepare` and the forward scan. Blocks that shared a head would each prepare it,
/// and with few heads only `prepare` can fill the GPU.
inline bool scans_channels(const Config& config, const Job& job, int multiprocessors) {
  return config.scans_channels() && job.value_slabs <= kMostSlabs && job.cuts.count == 0 &&
         2 * job.problem.sequences * job.problem.heads > std::min(multiprocessors, kMostMultiprocessors);
}

class Launches {
 public:
  /// The job has all but its tensor maps, and what differs from launch to launch.
  Launches(Queue& queue, const Config& config, const Job& job, Direction direction);

  /// Gives o, or with no rows for it only what the job keeps.
  void forward();
  void backward();

 private:
  void summarise();
  void scan(std::string_view kernel);
  void gradients();

  std::string named(std::string_view kernel) const;
  std::int64_t segments() const;
  TensorMap map(const Rows& rows, int heads, int channels, core::DType dtype) const;
  void launch_scan(std::string_view kernel, std::int64_t blocks);
  void launch(const std::string& kernel, std::int64_t blocks, int threads, std::size_t shared_bytes);

  Job job_;
  Queue& queue_;
  const Sizes& sizes_;
  std::string image_;
  Config config_;
  Direction direction_;
};

}  // namespace warpvet::recurrence::chunked
