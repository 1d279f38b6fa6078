// The fork server, from which workers are forked with PyTorch already imported: its loop, and the judge's end of it.
#pragma once

#include <mutex>

#include "runner/process/supervisor.hpp"

namespace warpvet::runner {

struct NewWorker {
  Descriptor channel;
  std::string folder;
};

/// Serves forks until the socket closes, and then waits for every child. Returns a value only in a new worker.
std::optional<NewWorker> serve_forks(Descriptor socket);

class ForkServer {
 public:
  struct Ends {
    Descriptor channel;
    Descriptor control;
    Descriptor output;
    Descriptor stalls;
  };

  explicit ForkServer(Descriptor socket) : channel_(std::move(socket)) {}

  /// The first writable folder is the worker's own. Any thread may call it.
  Ends fork_worker(const Confinement& confinement);
  void close();

 private:
  std::mutex mutex_;
  Channel channel_;
};

}  // namespace warpvet::runner
