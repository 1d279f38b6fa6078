// Runs the jobs that exist for both host and device: on the host if `device` is null, else in order on `stream`.
#pragma once

#include <vector>

#include "core/difference.hpp"
#include "core/fill.hpp"
#include "core/fingerprint.hpp"
#include "core/launcher.hpp"
#include "core/running_sum.hpp"

namespace warpvet::core {

inline constexpr unsigned kJobThreads = 128;

void run(const FillJob& job, Launcher* device, Stream stream = 0);
void run(const FingerprintJob& job, Launcher* device, Stream stream = 0);
void run(const RunningSumJob& job, Launcher* device, Stream stream = 0);
/// One Difference for each block of the job. It ignores `job.out`, and has finished on return.
std::vector<Difference> run(CompareJob job, Launcher* device);

}  // namespace warpvet::core
