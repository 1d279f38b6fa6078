#pragma once

#include <condition_variable>

#include "runner/process/worker.hpp"

namespace warpvet::runner {

/// A worker that holds a problem. Its folder is its own, since it may outlive the check that started it.
class OracleWorker {
 public:
  /// Its folder is made under `parent`, and takes the place of those in `confinement`.
  OracleWorker(const WorkerContext& context, Confinement confinement, const std::string& parent);

  Worker& process() { return process_; }
  bool is_open() const { return !description.is_null(); }

  core::Value description;  ///< Its reply to Open, once that has been read.

 private:
  struct Folder {
    explicit Folder(const std::string& parent);
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder();

    Confinement holding(Confinement confinement) const;

    std::string path;
  };

  Folder folder_;
  Worker process_;
};

/// The workers of one problem, which its checks borrow for a request at a time. Any thread may call it.
class WorkerPool {
 public:
  /// Null if the caller is to start one. Either way it must call `give_back`.
  std::unique_ptr<OracleWorker> borrow(const std::function<void()>& while_waiting);
  /// With null, if the worker was lost or is not to be shared.
  void give_back(std::unique_ptr<OracleWorker> worker);
  /// Takes out idle workers until there are only so many in all. They end when the result does.
  std::vector<std::unique_ptr<OracleWorker>> shrink_to(std::size_t most);

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<OracleWorker>> idle_;
  std::size_t lent_ = 0;
  Seconds waited_{};  ///< By all checks together, since the last one was started.
};

}  // namespace warpvet::runner
