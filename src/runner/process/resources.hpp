// The judge's own measurements of what a worker may have run short of. No word of the worker's goes into them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpvet::runner {

/// Follows the free space under a worker's folders. A compiler that fills a disk often empties it again as it fails.
class DiskWatch {
 public:
  explicit DiskWatch(std::vector<std::string> folders) : folders_(std::move(folders)) {}

  void sample();
  /// What ran short since the last call, if anything did. A step that `failed` needs less to be doubted.
  std::optional<std::string> find_shortage(bool failed);

 private:
  std::vector<std::string> folders_;
  std::int64_t least_free_ = INT64_MAX;
};

/// In bytes; zero if no more files can be made.
std::int64_t free_disk(const std::string& folder);
/// Of memory or processes, now.
std::optional<std::string> find_host_shortage();
/// How many processes the system has killed to free memory.
std::int64_t count_memory_kills();

}  // namespace warpvet::runner
