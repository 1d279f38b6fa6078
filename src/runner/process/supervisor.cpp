#include "runner/process/supervisor.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "runner/process/family.hpp"
#include "runner/protocol/envelope.hpp"
#include "runner/sandbox/sandbox.hpp"

namespace warpvet::runner {
namespace {

using core::Value;

constexpr int kWatchMilliseconds = 50;

Ending watch(pid_t worker, int control, int stalls, std::int64_t memory_limit) {
  StallMeter meter;
  for (int round = 0;; ++round) {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != worker) continue;
      return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)} : Ending{.exit_status = WEXITSTATUS(status)};
    }
    pollfd watched{control, POLLIN, 0};
    if (poll(&watched, 1, kWatchMilliseconds) > 0) return {};
    if (round % 2 != 0) continue;
    const Family family = find_descendants();
    eventfd_write(stalls, meter.sample(family).count());
    // An address-space limit would stop CUDA from starting, so resident memory is watched instead.
    if (family.resident > memory_limit) return {.memory = family.resident};
  }
}

void kill_descendants(pid_t worker) {
  // The first process of a PID namespace takes all the others with it.
  if (getpid() == 1) return;
  kill(-worker, SIGKILL);
  do {
    for (const pid_t member : find_descendants().members) kill(member, SIGKILL);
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

void supervise_worker(Channel control, Descriptor stalls, const Confinement& confinement,
                      std::span<Descriptor> handed_on) {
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

  // The worker says which guards held before it runs anyone's code, and then has no way to `control` or `stalls`.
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
  control.send(wrap(watch(worker, control.socket(), stalls.get(), confinement.memory_limit)));
  kill_descendants(worker);
  _exit(0);
}

Guards try_guards(const std::string& folder) {
  auto [ours, theirs] = Channel::socket_pair();
  const pid_t child = fork();
  if (child == 0) {
    ours.close();
    supervise_worker(Channel(std::move(theirs)), Descriptor(), {.mount_point = folder, .memory_limit = INT64_MAX}, {});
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
