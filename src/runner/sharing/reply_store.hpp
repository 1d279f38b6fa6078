#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "core/value.hpp"

namespace warpvet::runner {

/// The oracle's replies about one problem, so that each request is worked out once. Any thread may call it.
///
/// A candidate maps the large tensors that it is sent, and could write to them. So it is never sent one that is kept.
class ReplyStore {
 public:
  /// In bytes.
  struct Room {
    std::size_t host = 0;
    std::size_t device = 0;
  };

  /// The kept reply, or else that of `work_out`. If another thread is at the same request, it waits for that one and
  /// calls `while_waiting` often. `work_out` clears its argument if its reply must not be kept.
  core::Value reply_to(const core::Value& request, const std::function<core::Value(bool& may_keep)>& work_out,
                       const std::function<void()>& while_waiting);

  /// Replies on a device that no longer fit are dropped. Those on the host stay.
  void set_room(Room room);

 private:
  /// Empty if the caller must now work it out, and then call `release`.
  std::optional<core::Value> find_or_claim(const std::string& key, const std::function<void()>& while_waiting);
  void release(const std::string& key);
  bool keep(const std::string& key, const core::Value& reply);
  void trim_device();

  std::mutex mutex_;
  std::condition_variable released_;
  std::unordered_map<std::string, core::Value> replies_;
  std::unordered_set<std::string> claimed_;
  std::deque<std::string> on_device_;  ///< The oldest first.
  Room room_;
  Room used_;
};

}  // namespace warpvet::runner
