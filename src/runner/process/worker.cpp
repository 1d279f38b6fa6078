#include "runner/process/worker.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>

#include "core/shortage.hpp"
#include "core/text.hpp"
#include "runner/protocol/envelope.hpp"

namespace warpvet::runner {
namespace {

using core::cat;
using core::Value;
using Cause = verify::FailureCause;

constexpr std::size_t kMostOutputBytes = 64 << 20;
constexpr std::size_t kKeptOutputBytes = 400;
// Importing PyTorch from a cold network disk can take minutes.
constexpr Seconds kStartLimit{600};
constexpr Seconds kEndLimit{30};
// The judge looks twenty times a second. In a longer gap it was held up itself, as by Ctrl-Z.
constexpr Seconds kLongestGap{0.5};

std::string show_gib(std::int64_t bytes) {
  return core::show_number(static_cast<double>(bytes) / (1 << 30), 3) + " GiB";
}

}  // namespace

Worker::Worker(const WorkerContext& context, const Confinement& confinement)
    : context_(&context), memory_limit_(confinement.memory_limit), disk_(confinement.writable) {
  ForkServer::Ends ends;
  try {
    ends = context.fork_server.fork_worker(confinement);
  } catch (const core::CannotJudge& obstacle) {
    report_no_worker(obstacle.what());
  }
  channel_ = Channel(std::move(ends.channel), [this]() -> core::Launcher& { return context_->device(); });
  control_ = Channel(std::move(ends.control));
  output_ = std::move(ends.output);
  stalls_ = std::move(ends.stalls);
}

void Worker::dismiss() { shutdown(control_.socket(), SHUT_WR); }

Worker::~Worker() {
  dismiss();
  // Not yet forked: the parent is still importing, and will find the socket closed.
  if (!guards_) return;
  std::array<char, 256> unread{};
  pollfd watched{control_.socket(), POLLIN, 0};
  for (const auto limit = Clock::now() + kEndLimit; Clock::now() < limit;) {
    if (poll(&watched, 1, 100) > 0 && read(watched.fd, unread.data(), unread.size()) <= 0) return;
  }
}

void Worker::wait_until_started() {
  if (guards_) return;
  start_clock({kStartLimit, kStartLimit});
  try {
    const Value told = control_.receive([this](int socket, short events) { wait(socket, events); }).value_or(Value());
    if (!told.is_null()) guards_ = unwrap<Guards>(told);
  } catch (const WorkerLost&) {
    report_no_worker("no worker process started in time");
  }
  if (!guards_) report_no_worker("no worker process could be started");
}

void Worker::start_clock(Deadlines deadlines) {
  allowed_ = deadlines;
  spent_ = {};
  take_stalls();
  stalled_ = {};
  compiling_ = false;
  last_charge_ = Clock::now();
}

Seconds Worker::take_stalls() {
  eventfd_t microseconds = 0;
  eventfd_read(stalls_.get(), &microseconds);
  return std::chrono::microseconds(microseconds);
}

void Worker::charge_time() {
  const auto now = Clock::now();
  const Seconds passed = std::min<Seconds>(now - std::exchange(last_charge_, now), kLongestGap);
  stalled_ += take_stalls();
  const Seconds excused = std::min(passed, stalled_);
  stalled_ -= excused;
  (compiling_ ? spent_.compiling : spent_.running) += passed - excused;
  if (spent_.running > allowed_.running) {
    report_shortage({Cause::hang, cat("no answer after ", core::show_number(allowed_.running.count(), 3), " s")});
  }
  if (spent_.compiling > allowed_.compiling) {
    report_shortage({Cause::slow_compile, cat("still compiling after ", allowed_.compiling.count(), " s")});
  }
}

void Worker::wait(int socket, short events) {
  std::array<pollfd, 2> watched{};
  do {
    charge_time();
    watched = {{{socket, events, 0}, {output_.get(), POLLIN, 0}}};
    if (poll(watched.data(), watched.size(), 50) == 0) disk_.sample();
    if (watched[1].revents != 0) drain_output();
    if (context_->check_interrupt) context_->check_interrupt();
  } while (watched[0].revents == 0);
}

void Worker::drain_output() {
  std::array<char, 1 << 16> buffer;
  const ssize_t got = read(output_.get(), buffer.data(), buffer.size());
  if (got == 0) output_.close();
  if (got <= 0) return;
  output_tail_.append(buffer.data(), got);
  output_tail_.erase(0, output_tail_.size() - std::min(output_tail_.size(), kKeptOutputBytes));
  output_bytes_ += got;
  if (output_bytes_ > kMostOutputBytes) throw WorkerLost{{Cause::output_flood, "over 64 MiB of output in one step"}};
}

void Worker::post(const Value& request, Deadlines deadlines) {
  wait_until_started();
  start_clock(deadlines);
  // If it has ended, `await` finds out how.
  channel_.send(request, {}, [this](int socket, short events) { wait(socket, events); });
}

Value Worker::await(Deadlines deadlines) {
  start_clock(deadlines);
  output_bytes_ = 0;
  try {
    while (auto message = channel_.receive([this](int socket, short events) { wait(socket, events); })) {
      if (!holds<Compiling>(*message) && !holds<NewCall>(*message)) {
        slowest_ = std::max(slowest_, spent_.running);
        output_tail_.clear();
        return std::move(*message);
      }
      charge_time();
      if (holds<Compiling>(*message)) {
        compiling_ = unwrap<Compiling>(*message).active;
      } else if (allowed_.calls > 0) {
        --allowed_.calls;
        slowest_ = std::max(slowest_, std::exchange(spent_.running, {}));
      }
    }
  } catch (const core::Malformed& error) {
    throw WorkerLost{{Cause::crash, cat("it wrote nonsense to the judge: ", error.what())}};
  }
  report_end();
}

void Worker::report_end() {
  start_clock({Seconds(5), Seconds(5)});
  const auto told = control_.receive([this](int socket, short events) { wait(socket, events); });
  const auto [status, signal, memory] = told ? unwrap<Ending>(*told) : Ending{};
  drain_output();
  if (memory > 0) {
    report_shortage({Cause::memory_limit,
                     cat("it held ", show_gib(memory), " of host memory; the limit is ", show_gib(memory_limit_))});
  }
  std::string message = signal != 0 ? cat("its process was ended by signal ", signal, " (", strsignal(signal), ")")
                                    : cat("its process exited with status ", status);
  output_tail_.erase(output_tail_.find_last_not_of(" \n") + 1);
  if (!output_tail_.empty()) message += "; its last output: " + output_tail_;
  if (signal == SIGKILL) {
    context_->hindrances.shortage = true;
    killed_for_memory_ = count_memory_kills() > memory_kills_;
  }
  throw WorkerLost{{Cause::crash, message}, signal == SIGKILL};
}

void Worker::require_room(bool failed) {
  std::optional<std::string> shortage = disk_.find_shortage(failed);
  if (killed_for_memory_) shortage = "the system killed a worker to free memory";
  if (!shortage && failed) shortage = find_host_shortage();
  if (shortage) throw core::Shortage(*shortage);
}

void Worker::report_shortage(verify::Failure failure) {
  context_->hindrances.shortage = true;
  throw WorkerLost{std::move(failure)};
}

void Worker::report_no_worker(const char* reason) {
  context_->hindrances.no_worker = true;
  throw core::CannotJudge(reason);
}

}  // namespace warpvet::runner
