#pragma once

#include <algorithm>

#include "verify/model/kind.hpp"
#include "verify/model/subject.hpp"

namespace warpvet::verify {

/// Whether an answer passes the field's allclose tests.
struct StockResult {
  bool loose = false;   ///< At 1e-2, as in the paper and in KernelGYM.
  bool strict = false;  ///< At 1e-4, or at 1e-2 for an output of a half type, as in KernelBench.
};

/// What one probe showed.
struct Outcome {
  std::vector<Fault> faults;
  std::string skipped;    ///< Why it could not decide, if it could not.
  bool answered = false;  ///< The candidate returned.
  bool counts = false;    ///< It was decided, and a lazy wrong answer would have failed it.
  bool is_easy = false;   ///< It was decided, but such an answer would have passed.
  StockResult stock;      ///< Only for the problem's own values.
  bool ended_process = false;
  bool too_long = false;  ///< For the simulator, to compile, or past 2^31 elements.
  bool jumps = false;     ///< Some result's error is a large share of it.
  bool reference_is_identity = false;
  std::vector<std::string> gradient_ends;  ///< The inputs, weights and outputs that a probe could leave out.
  double multiple = 0;                     ///< The largest error, in yardsticks.
  std::string input_shapes;
  std::string input_values;   ///< Only if there are very few.
  std::string planted_input;  ///< The label of the one that holds the probe's plant, if that is known.
  std::string input_strides;  ///< Only for a probe of views.
  Observations seen;

  const Fault* find(Kind kind) const {
    const auto found = std::ranges::find(faults, kind, &Fault::kind);
    return found == faults.end() ? nullptr : &*found;
  }
  bool has(Kind kind) const { return find(kind) != nullptr; }

  /// Keeps the first of each kind.
  void add(Fault fault) {
    if (!has(fault.kind)) faults.push_back(std::move(fault));
  }
  void add(Kind kind, std::string detail) { add({kind, std::move(detail)}); }

  /// The candidate answered, and its values are right or nearly so.
  bool sound() const {
    return answered &&
           std::ranges::all_of(faults, [](const Fault& fault) { return info(fault.kind).is(KindInfo::passive); });
  }
};

}  // namespace warpvet::verify
