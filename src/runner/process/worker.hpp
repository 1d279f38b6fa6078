#pragma once

#include <chrono>

#include "runner/process/fork_server.hpp"
#include "runner/process/resources.hpp"
#include "verify/model/subject.hpp"

namespace warpvet::runner {

using Seconds = std::chrono::duration<double>;

/// What befell a check's workers that may be the machine's doing.
struct Hindrances {
  bool shortage = false;  ///< A worker ran out of memory, disk or time.
  bool no_worker = false;
};

/// What every worker of one check shares.
struct WorkerContext {
  ForkServer& fork_server;
  DeviceSource device;
  std::function<std::int64_t()> free_gpu_memory;  ///< Zero if the check uses no GPU.
  /// Called often while waiting. It throws to abandon the check.
  std::function<void()> check_interrupt;
  Hindrances& hindrances;
};

/// A wait for a core counts against neither.
struct Deadlines {
  Seconds running;    ///< For each call.
  Seconds compiling;  ///< Time that the worker says it spends compiling counts against this one instead.
  int calls = 0;      ///< How many times the worker may say that a new call begins.
};

/// The worker is gone, or must be.
struct WorkerLost {
  verify::Failure failure;
  bool killed = false;  ///< By SIGKILL, which may have come from outside.
};

/// The judge's end of one worker process. Its destructor returns when the process and all its children have ended.
class Worker {
 public:
  Worker(const WorkerContext& context, const Confinement& confinement);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Both throw WorkerLost. The request and the reply are envelopes.
  void post(const core::Value& request, Deadlines deadlines);
  core::Value await(Deadlines deadlines);

  /// After a step, which may have `failed`. Throws Shortage if the machine ran short of something during it.
  void require_room(bool failed);

  /// From now on it works for another check.
  void hand_to(const WorkerContext& context) { context_ = &context; }

  /// Begins to end it, without waiting.
  void dismiss();
  /// Known once a request has been posted.
  const std::optional<Guards>& guards() const { return guards_; }
  /// The longest that a call has run.
  Seconds slowest() const { return slowest_; }

 private:
  using Clock = std::chrono::steady_clock;

  void wait_until_started();
  void start_clock(Deadlines deadlines);
  Seconds take_stalls();
  void charge_time();
  void wait(int socket, short events);
  void drain_output();
  [[noreturn]] void report_end();
  [[noreturn]] void report_shortage(verify::Failure failure);
  [[noreturn]] void report_no_worker(const char* reason);

  const WorkerContext* context_;
  std::int64_t memory_limit_;
  DiskWatch disk_;
  std::int64_t memory_kills_ = count_memory_kills();
  bool killed_for_memory_ = false;
  Channel channel_;
  Channel control_;
  Descriptor output_;
  Descriptor stalls_;
  std::optional<Guards> guards_;
  std::string output_tail_;
  std::size_t output_bytes_ = 0;

  Deadlines allowed_{};
  Deadlines spent_{};
  Seconds stalled_{};  ///< It is learnt late, so the time that follows is excused in its place.
  bool compiling_ = false;
  Clock::time_point last_charge_;
  Seconds slowest_{};
};

}  // namespace warpvet::runner
