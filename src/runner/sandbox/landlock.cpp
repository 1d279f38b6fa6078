#include "runner/sandbox/landlock.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "core/descriptor.hpp"

namespace warpvet::runner {
namespace {

using core::Descriptor;

// The system's headers are often older than its kernel, so the interface is spelt out here.
constexpr long kCreateRuleset = 444;
constexpr long kAddRule = 445;
constexpr long kRestrictSelf = 446;
constexpr int kAskForVersion = 1;
constexpr int kPathBeneath = 1;

constexpr std::uint64_t kExecute = 1 << 0;
constexpr std::uint64_t kWriteFile = 1 << 1;
constexpr std::uint64_t kReadFile = 1 << 2;
constexpr std::uint64_t kReadFolder = 1 << 3;
constexpr std::uint64_t kFirstVersionRights = (1 << 13) - 1;
constexpr std::uint64_t kMoveBetweenFolders = 1 << 13;
constexpr std::uint64_t kTruncate = 1 << 14;
constexpr std::uint64_t kFileRights = kExecute | kWriteFile | kReadFile | kTruncate;
constexpr std::uint64_t kRead = kExecute | kReadFile | kReadFolder;
constexpr std::uint64_t kAbstractSocketsAndSignals = 0b11;

struct Ruleset {
  std::uint64_t files;
  std::uint64_t network;
  std::uint64_t scopes;
};

struct [[gnu::packed]] PathRule {
  std::uint64_t rights;
  std::int32_t descriptor;
};

// The rest of /proc holds other processes' command lines.
constexpr std::array kSystemFacts = {"/proc/cpuinfo", "/proc/meminfo", "/proc/stat",    "/proc/loadavg",
                                     "/proc/uptime",  "/proc/version", "/proc/devices", "/proc/filesystems",
                                     "/proc/modules", "/proc/driver",  "/proc/sys"};

}  // namespace

Landlock apply_landlock(const Confinement& confinement) {
  const long version = syscall(kCreateRuleset, nullptr, 0, kAskForVersion);
  if (version < 1) return {};
  const Ruleset handled{kFirstVersionRights | (version >= 2 ? kMoveBetweenFolders : 0) | (version >= 3 ? kTruncate : 0),
                        0, version >= 6 ? kAbstractSocketsAndSignals : 0};
  const Descriptor ruleset(static_cast<int>(syscall(kCreateRuleset, &handled, sizeof handled, 0)));

  const auto allow = [&](const std::string& path, std::uint64_t rights) {
    Descriptor opened(open(path.c_str(), O_PATH | O_CLOEXEC));
    struct stat status{};
    if (fstat(opened.get(), &status) != 0) return opened;
    if (S_ISCHR(status.st_mode)) rights |= kWriteFile;
    const PathRule rule{rights & handled.files & (S_ISDIR(status.st_mode) ? ~0ULL : kFileRights), opened.get()};
    syscall(kAddRule, ruleset.get(), kPathBeneath, &rule, 0);
    return opened;
  };
  for (const std::string& path : confinement.sight.readable) allow(path, kRead);
  for (const std::string& path : confinement.sight.listable) allow(path, kReadFolder);
  for (const std::string& path : confinement.writable) allow(path, handled.files);
  // A rule is about an inode, and /proc makes a new one for a name that nothing holds open.
  for (const char* path : kSystemFacts) allow(path, kRead).release();
  // CUDA names its threads by writing under /proc/self, and fails if it cannot.
  allow("/proc/self", kRead | kWriteFile | kTruncate).release();

  const bool held = syscall(kRestrictSelf, ruleset.get(), 0) == 0;
  return {.files = held, .signals = held && handled.scopes != 0};
}

}  // namespace warpvet::runner
