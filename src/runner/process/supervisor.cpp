#include "runner/process/supervisor.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "runner/protocol/envelope.hpp"
#include "runner/sandbox/sandbox.hpp"

namespace warpvet::runner {
namespace {

using core::Value;

constexpr int kWatchMilliseconds = 50;

struct Process {
  pid_t id;
  std::int64_t resident;
};

std::vector<Process> descendants() {
  std::multimap<pid_t, Process> children;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry("/proc", ignored), end; entry != end; entry.increment(ignored)) {
    const pid_t id = std::atoi(entry->path().filename().c_str());
    std::string status;
    if (id <= 0 || !std::getline(std::ifstream(entry->path() / "stat"), status, '\0')) continue;
    // The name, in brackets, may hold anything. After it come the state, the parent, and as the 22nd the pages.
    std::istringstream fields(status.substr(status.rfind(')') + 1));
    std::vector<std::string> field(22);
    for (std::string& text : field) fields >> text;
    children.emplace(std::atoi(field[1].c_str()), Process{id, std::atoll(field[21].c_str()) * getpagesize()});
  }
  std::vector<Process> found = {{std::atoi(std::filesystem::read_symlink("/proc/self", ignored).c_str()), 0}};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (auto child = children.extract(found[next].id)) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

Ending watch(pid_t worker, int control, std::int64_t memory_limit) {
  for (int round = 0;; ++round) {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != worker) continue;
      return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)} : Ending{.exit_status = WEXITSTATUS(status)};
    }
    pollfd watched{control, POLLIN, 0};
    if (poll(&watched, 1, kWatchMilliseconds) > 0) return {};
    if (round % 2 != 0) continue;
    // An address-space limit would stop CUDA from starting, so resident memory is watched instead.
    std::int64_t resident = 0;
    for (const Process& process : descendants()) resident += process.resident;
    if (resident > memory_limit) return {.memory = resident};
  }
}

void kill_descendants(pid_t worker) {
  // The first process of a PID namespace takes all the others with it.
  if (getpid() == 1) return;
  kill(-worker, SIGKILL);
  do {
    for (const Process& process : descendants()) kill(process.id, SIGKILL);
  } while (wait(nullptr) > 0);
}

pid_t fork_or_exit() {
  const pid_t child = fork();
  if (child < 0) _exit(1);
  return child;
}

void close_all(std::span<Descriptor> descriptors) {
  for (Descriptor& descriptor : descriptors) descriptor.close();
}

}  // namespace

void supervise_worker(Channel control, const Confinement& confinement, std::span<Descriptor> handed_on) {
  Sandbox sandbox(confinement);
  if (sandbox.has_own_processes() && fork_or_exit() > 0) {
    // It holds `control` open until the namespace is empty, so that the judge can wait for that.
    close_all(handed_on);
    while (wait(nullptr) > 0 || errno == EINTR) {
    }
    _exit(0);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1L);
  sandbox.change_root();

  // The worker says which guards held before it runs anyone's code, and then has no way to the judge's `control`.
  auto [told, telling] = Channel::socket_pair();
  const pid_t worker = fork_or_exit();
  if (worker == 0) {
    setsid();
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    Channel(std::move(telling)).send(wrap(sandbox.lock()));
    return;
  }
  close_all(handed_on);
  telling.close();
  control.send(Channel(std::move(told)).receive().value_or(Value()));
  control.send(wrap(watch(worker, control.socket(), confinement.memory_limit)));
  kill_descendants(worker);
  _exit(0);
}

Guards try_guards(const std::string& folder) {
  auto [ours, theirs] = Channel::socket_pair();
  const pid_t child = fork();
  if (child == 0) {
    ours.close();
    supervise_worker(Channel(std::move(theirs)), {.mount_point = folder, .memory_limit = INT64_MAX}, {});
    _exit(0);
  }
  theirs.close();
  Channel control(std::move(ours));
  const Value guards = control.receive().value_or(Value());
  if (child > 0) waitpid(child, nullptr, 0);
  if (guards.is_null()) throw core::CannotJudge("no worker process could be started");
  return unwrap<Guards>(guards);
}

}  // namespace warpvet::runner
