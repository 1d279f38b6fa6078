// Checks of one problem share its reference: the replies that it has given, and the workers that give the others.
#pragma once

#include <list>

#include "runner/sharing/reply_store.hpp"
#include "runner/sharing/worker_pool.hpp"

namespace warpvet::runner {

struct SharedProblem {
  std::string identity;
  std::size_t checks = 0;
  ReplyStore replies;
  WorkerPool workers;
};

/// Any thread may call it.
class SharedProblems {
 public:
  /// One check's use of a problem. No worker, and nothing on a device, outlives the last.
  class Use {
   public:
    /// `identity` holds all that a reply may depend on. With none, the problem is this check's alone.
    Use(SharedProblems& all, const std::optional<std::string>& identity);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

    SharedProblem* operator->() const { return problem_.get(); }
    /// No other check has asked about the problem lately.
    bool is_first() const { return is_first_; }
    /// The check will ask no more. Workers that are now spare begin to end, and the destructor waits for them.
    void leave();

   private:
    SharedProblems* all_;  ///< Null once it has left.
    std::shared_ptr<SharedProblem> problem_;
    bool is_first_;
    std::vector<std::unique_ptr<OracleWorker>> ending_;
  };

 private:
  void share_out_room();

  std::mutex mutex_;
  std::list<std::shared_ptr<SharedProblem>> problems_;  ///< The last to be joined comes first.
};

}  // namespace warpvet::runner
