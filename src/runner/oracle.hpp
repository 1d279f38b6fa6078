#pragma once

#include "runner/process/worker.hpp"
#include "runner/protocol/envelope.hpp"

namespace warpvet::runner {

/// The reference, in a worker of its own. A worker that is lost is replaced.
class Oracle final : public verify::Reference {
 public:
  /// `opening` is the worker's first request, with the problem in it. The worker starts on it at once.
  Oracle(const WorkerContext& context, Confinement confinement, Open opening, Seconds timeout);

  const verify::ProblemInfo& problem() override;
  verify::Footprint footprint(const verify::Sizes& sizes) override;
  std::optional<verify::Blueprint> blueprint(const verify::Probe& probe) override;
  std::vector<verify::Input> weights(const verify::Probe& probe, const std::vector<int>& slots) override;
  verify::Answer run(const verify::Probe& probe, const verify::Setup& setup, verify::Variant variant) override;
  verify::EdgeCases edge_cases(const verify::Probe& probe) override;

  /// The inputs in a form that only the key makes sense of. Only workers read it.
  std::vector<SealedInput> seal(const std::vector<verify::Input>& inputs, std::int64_t key);

  const std::optional<Guards>& guards() const { return guards_; }
  /// Which GPU the worker chose. It is negative until then, and with no GPU.
  int ordinal() const { return problem_ ? problem_->device.ordinal : -1; }
  void dismiss();

 private:
  void start();
  void finish_opening();
  /// Posts the request, if there is one, and awaits a reply. Throws WorkerLost, after dropping the worker.
  core::Value exchange(const core::Value* request);
  core::Value call(const core::Value& request);
  /// For a request that must not fail. Throws CannotJudge, with `trouble` and the cause.
  core::Value require(const core::Value& request, const std::string& trouble);

  const WorkerContext& context_;
  Confinement confinement_;
  Open opening_;
  Deadlines deadlines_;
  std::unique_ptr<Worker> worker_;
  std::optional<Guards> guards_;
  bool opened_ = false;
  std::optional<verify::ProblemInfo> problem_;
  std::map<verify::ModelKey, std::optional<verify::Blueprint>> blueprints_;
};

}  // namespace warpvet::runner
