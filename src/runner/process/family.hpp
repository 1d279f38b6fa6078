// The processes that descend from this one, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <vector>

namespace warpvet::runner {

/// Its figures are totals.
struct Family {
  std::vector<pid_t> members;
  std::int64_t resident = 0;
  std::chrono::microseconds cpu_time{};  ///< With that of the children that they have waited for.
};

Family find_descendants();

/// Measures the time in which a family has work to do, and no core. Rivalry among its own threads does not count.
class StallMeter {
 public:
  /// Returns the stall since the last sample.
  std::chrono::microseconds sample(const Family& family);

 private:
  std::chrono::steady_clock::time_point sampled_;
  std::chrono::microseconds cpu_time_{};
  bool is_runnable_ = false;
};

}  // namespace warpvet::runner
