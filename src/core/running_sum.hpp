// The plainest summation order, which no library offers: one fp32 total, one term at a time.
#pragma once

#include "core/dtype.hpp"

namespace warpvet::core {

struct RunningSumJob {
  float* rows;
  std::int64_t row_count;
  std::int64_t length;
};

WARPVET_PORTABLE void sum_row_in_place(const RunningSumJob& job, std::int64_t row) {
  float* terms = job.rows + row * job.length;
  float total = 0;
  for (std::int64_t i = 0; i < job.length; ++i) terms[i] = total += terms[i];
}

}  // namespace warpvet::core
