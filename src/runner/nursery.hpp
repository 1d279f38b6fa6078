// The warm parent, from which workers are forked with PyTorch already imported: its loop, and the judge's end of it.
#pragma once

#include <mutex>

#include "runner/keeper.hpp"

namespace warpvet::runner {

struct Birth {
  Descriptor channel;
  std::string folder;
};

Sight decode_sight(const core::Value& value);

/// Serves forks until the socket closes, and then waits for every child. Returns a value only in a new worker.
std::optional<Birth> serve_forks(Descriptor socket);

class Nursery {
 public:
  struct Ends {
    Descriptor channel;
    Descriptor control;
    Descriptor output;
  };

  explicit Nursery(Descriptor socket) : channel_(std::move(socket)) {}

  /// The first writable folder is the worker's own. Any thread may call it.
  Ends fork_worker(const Confinement& confinement);
  void close();

 private:
  std::mutex mutex_;
  Channel channel_;
};

}  // namespace warpvet::runner
