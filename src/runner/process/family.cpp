#include "runner/process/family.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>

namespace warpvet::runner {
namespace {

using std::chrono::microseconds;

// Places among the fields of a `stat` file that follow the name.
constexpr std::size_t kState = 0;
constexpr std::size_t kParent = 1;
constexpr std::array<std::size_t, 4> kCpuTicks = {11, 12, 13, 14};
constexpr std::size_t kResidentPages = 21;

/// A process or a thread.
struct Task {
  pid_t id;
  std::vector<std::string> fields;

  std::int64_t number(std::size_t place) const { return std::atoll(fields[place].c_str()); }
};

std::vector<Task> tasks_in(const std::string& folder) {
  std::vector<Task> found;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(folder, ignored), end; entry != end; entry.increment(ignored)) {
    const pid_t id = std::atoi(entry->path().filename().c_str());
    std::string status;
    if (id <= 0 || !std::getline(std::ifstream(entry->path() / "stat"), status, '\0')) continue;
    // The name, in brackets, may hold anything.
    std::istringstream fields(status.substr(status.rfind(')') + 1));
    found.push_back({id, std::vector<std::string>(kResidentPages + 1)});
    for (std::string& text : found.back().fields) fields >> text;
  }
  return found;
}

/// A process's own state is its first thread's, which sleeps during a backward on a GPU.
bool has_runnable_thread(pid_t process) {
  return std::ranges::any_of(tasks_in("/proc/" + std::to_string(process) + "/task"),
                             [](const Task& thread) { return thread.fields[kState] == "R"; });
}

}  // namespace

Family find_descendants() {
  std::multimap<std::int64_t, Task> children;
  for (const Task& process : tasks_in("/proc")) children.emplace(process.number(kParent), process);
  std::error_code ignored;
  Family family{.members = {std::atoi(std::filesystem::read_symlink("/proc/self", ignored).c_str())}};
  const microseconds tick = microseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  for (std::size_t next = 0; next < family.members.size(); ++next) {
    while (const auto entry = children.extract(family.members[next])) {
      const Task& child = entry.mapped();
      family.members.push_back(child.id);
      family.resident += child.number(kResidentPages) * getpagesize();
      for (const std::size_t place : kCpuTicks) family.cpu_time += child.number(place) * tick;
    }
  }
  family.members.erase(family.members.begin());
  return family;
}

microseconds StallMeter::sample(const Family& family) {
  const auto now = std::chrono::steady_clock::now();
  const auto passed = duration_cast<microseconds>(now - std::exchange(sampled_, now));
  const microseconds used = family.cpu_time - std::exchange(cpu_time_, family.cpu_time);
  const bool was_runnable = is_runnable_;
  // Threads are many, so they are read only for a family that is neither idle nor on a core all the time.
  const bool is_idle = !was_runnable && used == microseconds::zero();
  is_runnable_ = !is_idle && (10 * used > 9 * passed || std::ranges::any_of(family.members, has_runnable_thread));
  // The total falls when an orphan ends, and then says nothing.
  const bool has_stalled = was_runnable && is_runnable_ && used >= microseconds::zero() && used < passed;
  return has_stalled ? passed - used : microseconds::zero();
}

}  // namespace warpvet::runner
