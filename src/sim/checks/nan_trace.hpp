// Finds the instruction that keeps a NaN from the output.
//
// Many instructions drop a NaN harmlessly, as the maximum in a softmax does. So each suspect is tried: the launch is
// run again with that source line keeping its NaNs, and the line is blamed if more of them reach the output.
#pragma once

#include <functional>
#include <optional>

#include "sim/global_memory.hpp"

namespace warpvet::sim {

class NanWatch {
 public:
  struct Suspect {
    Witness who;
    bool is_comparison;
  };

  /// An op met a NaN and gave none. True if this run is to keep it, or for a comparison to give the other answer.
  bool drops(const Program& program, Witness who, bool is_comparison);

  std::vector<Suspect> suspects;  ///< One for each source line and opcode.
  std::vector<Suspect> kept;
};

/// `run` undoes the launch and runs it again, and is false if that does not finish. The caller runs it a last time.
std::optional<Witness> trace_nan(const std::vector<NanWatch::Suspect>& suspects, const GlobalMemory& memory,
                                 const std::function<bool(NanWatch&)>& run);

}  // namespace warpvet::sim
