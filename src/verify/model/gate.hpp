#pragma once

#include <span>
#include <string_view>

#include "verify/model/level.hpp"

namespace warpvet::verify {

class Inquiry;

struct Gate {
  std::string_view id;
  std::string_view title;
  bool in_paper;
  bool tolerance_free;
  std::string_view contract;  ///< Completes "A right kernel ...".
  std::string_view method;
  void (*run)(Inquiry&);
  Level lowest = Level::stated;  ///< It has no probe below this level.
};

/// In the order in which they run.
std::span<const Gate* const> all_gates();
/// Throws UsageError, with the names that exist.
const Gate& gate_named(std::string_view id);

namespace gates {
extern const Gate cmp_01, cmp_02, cmp_03, ord_01, ord_02, ord_03, prc_01, prc_02, exc_01, exc_02, res_01, res_02,
    mem_01, mem_02, mem_03, lay_01, syn_01, use_01;
}  // namespace gates

}  // namespace warpvet::verify
