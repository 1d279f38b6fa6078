#pragma once

#include "runner/candidate.hpp"
#include "runner/oracle.hpp"
#include "verify/timing/timer.hpp"

namespace warpvet::runner {

/// A program that is timed twice: by its worker, and from here. Its inputs go ahead of it under a key, and its outputs
/// follow their fingerprints, so all its work must fall between two small messages.
class Stopwatch final : public verify::TimedSubject {
 public:
  /// `worker` must have been opened in one of the timed roles.
  Stopwatch(Candidate& worker, Oracle& oracle) : worker_(worker), oracle_(oracle) {}

  std::optional<verify::Failure> load() override { return worker_.load(); }
  void reset() override {}
  Held release() override { return worker_.release(); }
  Built build(const verify::Probe& probe, const core::Bytes& recipe) override;
  verify::Answer run(const verify::Probe& probe, const core::Bytes& recipe, const verify::Setup& setup,
                     const std::vector<verify::Input>& inputs, verify::Conditions conditions) override;
  verify::Lap last_lap() const override { return lap_; }

  /// What PyTorch's profiler counts in one more call, on the worker's word. Empty if it cannot say.
  std::optional<Coverage> profile();

 private:
  Candidate& worker_;
  Oracle& oracle_;
  int calls_ = 0;
  verify::Lap lap_;
};

}  // namespace warpvet::runner
