#include "runner/worker.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>

#include "core/shortage.hpp"
#include "core/text.hpp"

namespace warpvet::runner {
namespace {

using core::cat;
using core::Value;
using Cause = verify::Failure::Cause;

constexpr std::size_t kMostOutputBytes = 64 << 20;
constexpr std::size_t kKeptOutputBytes = 400;
// Importing PyTorch from a cold network disk can take minutes.
constexpr Seconds kStartLimit{600};
constexpr Seconds kEndLimit{30};

std::string show_gib(std::int64_t bytes) {
  return core::show_number(static_cast<double>(bytes) / (1 << 30), 3) + " GiB";
}

}  // namespace

Worker::Worker(const Surroundings& surroundings, const Confinement& confinement)
    : surroundings_(surroundings), memory_limit_(confinement.memory_limit), disk_(confinement.writable) {
  Nursery::Ends ends;
  try {
    ends = surroundings.nursery.fork_worker(confinement);
  } catch (const core::CannotJudge& obstacle) {
    report_no_worker(obstacle.what());
  }
  channel_ = Channel(std::move(ends.channel), surroundings.device);
  control_ = Channel(std::move(ends.control));
  output_ = std::move(ends.output);
}

void Worker::dismiss() { shutdown(control_.socket(), SHUT_WR); }

Worker::~Worker() {
  dismiss();
  // Not yet forked: the parent is still importing, and will find the socket closed.
  if (guards_.is_null()) return;
  std::array<char, 256> unread{};
  pollfd watched{control_.socket(), POLLIN, 0};
  for (const auto limit = Clock::now() + kEndLimit; Clock::now() < limit;) {
    if (poll(&watched, 1, 100) > 0 && read(watched.fd, unread.data(), unread.size()) <= 0) return;
  }
}

void Worker::wait_until_born() {
  if (!guards_.is_null()) return;
  start_clock({kStartLimit, kStartLimit});
  try {
    guards_ = control_.receive([this](int socket, short events) { wait(socket, events); }).value_or(Value());
  } catch (const WorkerLost&) {
    report_no_worker("no worker process started in time");
  }
  if (guards_.is_null()) report_no_worker("no worker process could be started");
}

void Worker::start_clock(Deadlines deadlines) {
  allowed_ = deadlines;
  spent_ = {};
  compiling_ = false;
  last_charge_ = Clock::now();
}

void Worker::charge_time() {
  const auto now = Clock::now();
  (compiling_ ? spent_.compiling : spent_.running) += now - std::exchange(last_charge_, now);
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
    if (surroundings_.check_interrupt) surroundings_.check_interrupt();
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
  wait_until_born();
  start_clock(deadlines);
  // If it has ended, `await` finds out how.
  channel_.send(request, {}, [this](int socket, short events) { wait(socket, events); });
}

Value Worker::await(Deadlines deadlines) {
  start_clock(deadlines);
  output_bytes_ = 0;
  try {
    while (auto message = channel_.receive([this](int socket, short events) { wait(socket, events); })) {
      const Value& compiling = (*message)["compiling"];
      const bool new_call = (*message)["new_call"].flag();
      if (compiling.is_null() && !new_call) {
        slowest_ = std::max(slowest_, spent_.running);
        output_tail_.clear();
        return std::move(*message);
      }
      charge_time();
      compiling_ = compiling.flag(compiling_);
      if (new_call && allowed_.calls > 0) {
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
  const Value end = control_.receive([this](int socket, short events) { wait(socket, events); }).value_or(Value());
  drain_output();
  if (!end["memory"].is_null()) {
    report_shortage({Cause::memory_limit, cat("it held ", show_gib(end["memory"].integer()),
                                              " of host memory; the limit is ", show_gib(memory_limit_))});
  }
  const auto signal = static_cast<int>(end["signal"].integer());
  std::string message = signal != 0 ? cat("its process was ended by signal ", signal, " (", strsignal(signal), ")")
                                    : cat("its process exited with status ", end["exit"].integer());
  output_tail_.erase(output_tail_.find_last_not_of(" \n") + 1);
  if (!output_tail_.empty()) message += "; its last output: " + output_tail_;
  if (signal == SIGKILL) {
    surroundings_.hindrances.shortage = true;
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
  surroundings_.hindrances.shortage = true;
  throw WorkerLost{std::move(failure)};
}

void Worker::report_no_worker(const char* reason) {
  surroundings_.hindrances.no_worker = true;
  throw core::CannotJudge(reason);
}

}  // namespace warpvet::runner
