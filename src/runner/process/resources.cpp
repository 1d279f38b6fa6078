#include "runner/process/resources.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <limits>
#include <system_error>
#include <thread>

#include "core/descriptor.hpp"

namespace warpvet::runner {
namespace {

using core::Descriptor;

// A kernel may catch a failed write and answer by a fallback, so under the first even an answer is not trusted.
constexpr std::int64_t kDiskForAnAnswer = 4 << 20;
constexpr std::int64_t kDiskForAFailure = 64 << 20;
constexpr fsfilcnt_t kFewestFreeFiles = 64;
constexpr std::int64_t kLeastFreeMemoryKib = 128 << 10;

std::optional<std::int64_t> read_counter(const char* file, const std::string& name) {
  std::ifstream table(file);
  for (std::string key; table >> key; table.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (std::int64_t value = 0; key == name && table >> value) return value;
  }
  return std::nullopt;
}

/// A user's quota does not show in the disk's free space.
bool is_over_quota(const std::string& folder) {
  const Descriptor file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  const std::string page(4096, 'x');
  const bool written = file.get() >= 0 && write(file.get(), page.data(), page.size()) > 0;
  return !written && (errno == EDQUOT || errno == ENOSPC);
}

}  // namespace

std::int64_t free_disk(const std::string& folder) {
  struct statvfs disk{};
  // Some file systems count neither blocks nor files.
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return INT64_MAX;
  if (disk.f_files > 0 && disk.f_favail < kFewestFreeFiles) return 0;
  const double bytes = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize);
  return static_cast<std::int64_t>(std::min(bytes, 0x1p62));
}

void DiskWatch::sample() {
  for (const std::string& folder : folders_) least_free_ = std::min(least_free_, free_disk(folder));
}

std::optional<std::string> DiskWatch::find_shortage(bool failed) {
  sample();
  const bool full = std::exchange(least_free_, INT64_MAX) < (failed ? kDiskForAFailure : kDiskForAnAnswer);
  if (!full && !(failed && std::ranges::any_of(folders_, is_over_quota))) return std::nullopt;
  return folders_.size() > 1 ? "the disk for temporary files or for builds is full"
                             : "the disk for temporary files is full";
}

std::optional<std::string> find_host_shortage() {
  if (read_counter("/proc/meminfo", "MemAvailable:").value_or(INT64_MAX) < kLeastFreeMemoryKib) {
    return "the machine is out of memory";
  }
  try {
    // Threads count as processes do. A compiler's driver, the compiler and its assembler run at once.
    std::array<std::jthread, 3> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([](const std::stop_token& stop) {
        while (!stop.stop_requested()) std::this_thread::yield();
      });
    }
  } catch (const std::system_error&) {
    return "the machine allows no more processes";
  }
  return std::nullopt;
}

std::int64_t count_memory_kills() { return read_counter("/proc/vmstat", "oom_kill").value_or(0); }

}  // namespace warpvet::runner
