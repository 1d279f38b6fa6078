#pragma once

#include "runner/worker.hpp"

namespace warpvet::runner {

/// The reference, in a worker of its own. A worker that is lost is replaced.
class Oracle final : public verify::Reference {
 public:
  /// `opening` is the worker's first request, with the problem in it. The worker starts on it at once.
  Oracle(const Surroundings& surroundings, Confinement confinement, core::Value opening, Seconds timeout);

  const verify::Problem& problem() override;
  verify::Footprint footprint(const verify::Sizes& sizes) override;
  std::optional<verify::Blueprint> blueprint(const verify::Probe& probe) override;
  verify::Answer run(const verify::Probe& probe, const verify::Setup& setup, verify::Variant variant) override;

  /// The inputs in a form that only the key makes sense of. Only workers read it.
  core::Value seal(const std::vector<verify::Input>& inputs, std::int64_t key);

  const core::Value& guards() const { return guards_; }
  /// Of the GPU that the worker chose; negative until it has.
  int ordinal() const { return ordinal_; }
  void dismiss();

 private:
  void start();
  void finish_opening();
  /// Posts the request, if there is one, and awaits a reply. Throws WorkerLost, after dropping the worker.
  core::Value exchange(const core::Value* request);
  core::Value call(const core::Value& request);

  const Surroundings& surroundings_;
  Confinement confinement_;
  core::Value opening_;
  Deadlines deadlines_;
  std::unique_ptr<Worker> worker_;
  core::Value guards_;
  bool opened_ = false;
  std::optional<verify::Problem> problem_;
  int ordinal_ = -1;
  std::map<std::pair<verify::Sizes, std::int64_t>, std::optional<verify::Blueprint>> blueprints_;
};

}  // namespace warpvet::runner
