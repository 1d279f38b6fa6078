// Finds the reference's weights in the candidate, which may have renamed, transposed or packed them.
#pragma once

#include "verify/model/subject.hpp"

namespace warpvet::verify {

struct Pairing {
  struct Pair {
    int reference;
    int candidate;
    bool same_layout;
    bool certain;  ///< False for one of several equal constants with unfamiliar names.
  };

  std::vector<Pair> pairs;
  std::vector<int> lost;       ///< The reference's parameters that were not found.
  std::vector<int> unmatched;  ///< The candidate's float slots that are nothing of the reference's.
  /// The slots of each side that hold the same values as those of the other, cut up differently.
  std::vector<int> packed_reference, packed_candidate;
};

Pairing match_weights(const std::vector<Slot>& reference, const std::vector<Slot>& candidate);

/// A slot of the reference, and the candidate's that is to be given its values.
struct Copy {
  int reference;
  int candidate;

  bool operator==(const Copy&) const = default;
};

/// Pairs the entries of the two `state_dict`s by their names and shapes, and gives those that hold different values.
std::vector<Copy> weights_to_copy(const std::vector<Slot>& reference, const std::vector<Slot>& candidate);
/// Makes `target` describe what it holds once it has loaded `source`.
void assume_copied(const Slot& source, Slot& target);

struct Setups {
  Setup reference;
  Setup candidate;
};

/// The refills, changes and gradients that the probe asks for, as far as they are safe.
Setups plan_setups(const Probe& probe, bool differentiates, const std::vector<Slot>& reference, const Pairing& pairing);

}  // namespace warpvet::verify
