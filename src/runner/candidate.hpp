#pragma once

#include "runner/process/worker.hpp"
#include "runner/protocol/envelope.hpp"

namespace warpvet::runner {

/// The kernel, in a worker of its own. Whatever it does to that process becomes a Failure, and a new one is started.
class Candidate final : public verify::Subject {
 public:
  /// `opening` is the worker's first request, with the kernel in it. The worker starts on it at once.
  Candidate(const WorkerContext& context, Confinement confinement, Open opening, Seconds timeout);

  std::optional<verify::Failure> load() override;
  void reset() override;
  Held release() override;
  Built build(const verify::Probe& probe, const core::Bytes& recipe) override;
  verify::Answer run(const verify::Probe& probe, const core::Bytes& recipe, const verify::Setup& setup,
                     const std::vector<verify::Input>& inputs, verify::Conditions conditions) override;

  /// Fills in `reply`, unless a failure comes in its place. Each of its `calls` of the kernel gets so many `timeouts`.
  template <class Request, class Reply>
  std::optional<verify::Failure> call(const Request& request, Reply& reply, int calls = 0, int timeouts = 1) {
    return send(wrap(request), [&](const core::Value& envelope) { reply = unwrap<Reply>(envelope); }, calls, timeouts);
  }

  const std::optional<Guards>& guards() const { return guards_; }
  /// When the last reply arrived.
  std::chrono::steady_clock::time_point last_reply() const { return last_reply_; }
  void dismiss();

 private:
  using Reader = std::function<void(const core::Value& envelope)>;

  void start();
  std::optional<verify::Failure> load_once();
  std::optional<verify::Failure> send(const core::Value& request, const Reader& read, int calls, int timeouts);
  /// Posts the request, if there is one, and gives the reply to `read`.
  std::optional<verify::Failure> exchange(const core::Value* request, Deadlines deadlines, const Reader& read);

  const WorkerContext& context_;
  Confinement confinement_;
  Open opening_;
  Seconds timeout_;
  Deadlines deadlines_;
  std::optional<Worker> worker_;
  bool loaded_ = false;
  bool was_killed_ = false;  ///< In the last exchange.
  std::chrono::steady_clock::time_point last_reply_;
  Held held_;
  std::optional<Guards> guards_;
  std::map<verify::ModelKey, Built> built_;
};

}  // namespace warpvet::runner
