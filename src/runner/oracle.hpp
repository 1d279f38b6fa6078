#pragma once

#include <set>

#include "runner/protocol/envelope.hpp"
#include "runner/sharing/shared_problems.hpp"

namespace warpvet::runner {

/// One check's end of the reference. A worker that is lost is replaced.
class Oracle final : public verify::Reference {
 public:
  /// How each of its workers is started.
  struct Recipe {
    Confinement confinement;  ///< Without folders.
    Open opening;             ///< The first request, with the problem in it.
    std::string parent;       ///< The folder in which a worker's own is made.
  };

  /// For a new problem a worker starts at once. With `is_shared`, other checks of it use the same ones.
  Oracle(const WorkerContext& context, Recipe recipe, Seconds timeout, SharedProblems& problems, bool is_shared);

  const verify::ProblemInfo& problem() override;
  verify::Footprint footprint(const verify::Sizes& sizes) override;
  std::optional<verify::Blueprint> blueprint(const verify::Probe& probe) override;
  std::vector<verify::Input> weights(const verify::Probe& probe, const std::vector<int>& slots) override;
  verify::Answer run(const verify::Probe& probe, const verify::Setup& setup, verify::Variant variant) override;
  verify::EdgeCases edge_cases(const verify::Probe& probe) override;

  /// The inputs in a form that only the key makes sense of. Only workers read it.
  std::vector<SealedInput> seal(const std::vector<verify::Input>& inputs, std::int64_t key);

  /// Known only if this check has started a worker.
  const std::optional<Guards>& guards() const { return guards_; }
  /// Which GPU the worker chose. It is negative until then, and with no GPU.
  int ordinal() const { return problem_ ? problem_->device.ordinal : -1; }
  void dismiss();

 private:
  void start();
  void finish_opening();
  /// Has a worker while `work` runs, and may lose it.
  core::Value with_worker(const std::function<core::Value()>& work);
  void give_back();
  /// Without what makes no difference to the reference, so that equal runs are asked for in equal words.
  verify::Probe essence_of(verify::Probe probe);
  /// Posts the request, if there is one, and awaits a reply. Throws WorkerLost, after dropping the worker.
  core::Value exchange(const core::Value* request);
  core::Value call(const core::Value& request);
  /// For a request that must not fail. Throws CannotJudge, with `trouble` and the cause.
  core::Value require(const core::Value& request, const std::string& trouble);

  const WorkerContext& context_;
  Recipe recipe_;
  Deadlines deadlines_;
  SharedProblems::Use shared_;
  std::unique_ptr<OracleWorker> worker_;
  /// The model carries something over from call to call. So this check keeps one worker, and asks it everything.
  bool is_stateful_ = false;
  std::map<bool, std::set<std::string>> updated_;  ///< The slots that the model has changed, in each mode.
  std::optional<Guards> guards_;
  std::optional<verify::ProblemInfo> problem_;
  std::map<verify::ModelKey, std::optional<verify::Blueprint>> blueprints_;
};

}  // namespace warpvet::runner
