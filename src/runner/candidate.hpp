#pragma once

#include "runner/worker.hpp"

namespace warpvet::runner {

/// The kernel, in a worker of its own. Whatever it does to that process becomes a Failure, and a new one is started.
class Candidate final : public verify::Subject {
 public:
  /// `opening` is the worker's first request, with the kernel in it. The worker starts on it at once.
  Candidate(const Surroundings& surroundings, Confinement confinement, core::Value opening, Seconds timeout);

  std::optional<verify::Failure> load() override;
  void reset() override;
  Held release() override;
  Built build(const verify::Probe& probe, const core::Bytes& recipe) override;
  verify::Answer run(const verify::Probe& probe, const core::Bytes& recipe, const verify::Setup& setup,
                     const std::vector<verify::Input>& inputs, verify::Conditions conditions) override;

  /// Any other request. The reply goes to `read`. Each of its `calls` of the kernel gets the whole timeout.
  std::optional<verify::Failure> call(const core::Value& request, const std::function<void(const core::Value&)>& read,
                                      int calls = 0);

  const core::Value& guards() const { return guards_; }
  void dismiss();

 private:
  void start();
  std::optional<verify::Failure> load_once();
  /// Posts the request, if there is one, and gives the reply to `read`.
  std::optional<verify::Failure> exchange(const core::Value* request, Deadlines deadlines,
                                          const std::function<void(const core::Value&)>& read);

  const Surroundings& surroundings_;
  Confinement confinement_;
  core::Value opening_;
  Seconds timeout_;
  Deadlines deadlines_;
  std::optional<Worker> worker_;
  bool loaded_ = false;
  bool was_killed_ = false;  ///< In the last exchange.
  Held held_;
  core::Value guards_;
  std::map<std::pair<verify::Sizes, std::int64_t>, Built> built_;
};

}  // namespace warpvet::runner
