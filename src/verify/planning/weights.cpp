#include "verify/planning/weights.hpp"

#include <array>
#include <functional>
#include <numeric>

#include "core/random.hpp"

namespace warpvet::verify {
namespace {

using Slots = std::vector<Slot>;

std::int64_t count(const Slot& slot) {
  return std::accumulate(slot.shape.begin(), slot.shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::string_view leaf(const Slot& slot) { return std::string_view(slot.name).substr(slot.name.rfind('.') + 1); }

bool same_values(const Slot& a, const Slot& b) {
  return a.is_float && b.is_float && a.contents == b.contents && count(a) == count(b) && a.constant == b.constant;
}

/// Equal constants cannot be told apart by value. A role and the last part of a name often can.
bool alike(const Slot& a, const Slot& b, int strictness) {
  if (!same_values(a, b)) return false;
  if (strictness == 2) return a.name == b.name;
  if (!a.constant) return true;
  return a.role == b.role && (strictness == 0 || leaf(a) == leaf(b));
}

class Matcher {
 public:
  Matcher(const Slots& reference, const Slots& candidate) : reference_(reference), candidate_(candidate) {
    for (int i = 0; i < std::ssize(reference); ++i) {
      if (reference[i].is_float) unfound_.push_back(i);
    }
    for (int i = 0; i < std::ssize(candidate); ++i) {
      if (candidate[i].is_float) pairing_.unmatched.push_back(i);
    }
  }

  Pairing match() && {
    for (const int strictness : {2, 1, 0}) pair_up(strictness);
    // A transposed or cast copy beside the original.
    std::erase_if(pairing_.unmatched, [&](int c) {
      return !candidate_[c].constant &&
             std::ranges::any_of(reference_, [&](const Slot& slot) { return same_values(slot, candidate_[c]); });
    });
    if (!find_packed(true)) find_packed(false);
    std::ranges::copy_if(unfound_, std::back_inserter(pairing_.lost),
                         [&](int r) { return reference_[r].role == SlotRole::parameter; });
    pair_integers();
    return std::move(pairing_);
  }

 private:
  void pair_up(int strictness) {
    for (const int first : std::vector(unfound_)) {
      if (std::ranges::count(unfound_, first) == 0) continue;
      const auto fitting = [&](const std::vector<int>& indices, const Slots& slots) {
        std::vector<int> found;
        std::ranges::copy_if(indices, std::back_inserter(found),
                             [&](int i) { return alike(reference_[first], slots[i], strictness); });
        return found;
      };
      const std::vector<int> ours = fitting(unfound_, reference_);
      const std::vector<int> theirs = fitting(pairing_.unmatched, candidate_);
      if (reference_[first].constant && ours.size() != theirs.size()) continue;
      for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
        const Slot& mine = reference_[ours[i]];
        const Slot& other = candidate_[theirs[i]];
        pairing_.pairs.push_back(
            {ours[i], theirs[i], mine.shape == other.shape && mine.bytes == other.bytes, ours.size() == 1});
        std::erase(unfound_, ours[i]);
        std::erase(pairing_.unmatched, theirs[i]);
      }
    }
  }

  /// Only by name, since equal counters are common.
  void pair_integers() {
    for (int r = 0; r < std::ssize(reference_); ++r) {
      const Slot& slot = reference_[r];
      // Few kernels count batches, and the count has no effect while a momentum is set.
      if (slot.is_float || leaf(slot) == "num_batches_tracked") continue;
      const auto found = std::ranges::find(candidate_, slot.name, &Slot::name);
      if (found != candidate_.end() && !found->is_float && found->shape == slot.shape && found->bytes == slot.bytes) {
        pairing_.pairs.push_back({r, static_cast<int>(found - candidate_.begin()), true, true});
      }
    }
  }

  /// Whether what is left on each side holds the same values, cut up differently.
  bool find_packed(bool with_constants) {
    const auto gather = [&](std::vector<int> indices, const Slots& slots) {
      std::erase_if(indices, [&](int i) { return slots[i].constant && !with_constants; });
      std::uint64_t contents = 0;
      std::int64_t elements = 0;
      for (const int i : indices) {
        contents += slots[i].contents;
        elements += count(slots[i]);
      }
      return std::tuple(indices, contents, elements);
    };
    const auto [ours, our_contents, our_elements] = gather(unfound_, reference_);
    const auto [theirs, their_contents, their_elements] = gather(pairing_.unmatched, candidate_);
    // Zeros add nothing to a fingerprint, so only their number shows that they are there.
    if (our_contents != their_contents || their_elements < our_elements) return false;
    std::erase_if(unfound_, [&found = ours](int r) { return std::ranges::count(found, r) > 0; });
    // Padding must stay zero, so what has any is not changed between calls.
    if (our_elements == their_elements)
      std::tie(pairing_.packed_reference, pairing_.packed_candidate) = std::tie(ours, theirs);
    return true;
  }

  const Slots& reference_;
  const Slots& candidate_;
  std::vector<int> unfound_;
  Pairing pairing_;
};

std::vector<int> saved_slots(const Slots& slots) {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(slots); ++i) {
    if (slots[i].in_state_dict) indices.push_back(i);
  }
  return indices;
}

bool same_form(const Slot& a, const Slot& b) { return a.shape == b.shape && a.is_float == b.is_float; }

// Each rule pairs what those before it left, in the order of declaration, where both sides have as many that are alike.
// The last two are for a kernel that holds a layer's weights itself, as `weight` in place of `conv.weight`.
constexpr std::array<bool (*)(const Slot&, const Slot&), 4> kCopyRules = {
    [](const Slot& a, const Slot& b) { return same_form(a, b) && a.name == b.name; },
    [](const Slot& a, const Slot& b) { return same_values(a, b); },
    [](const Slot& a, const Slot& b) { return same_form(a, b) && a.role == b.role && leaf(a) == leaf(b); },
    [](const Slot& a, const Slot& b) { return same_form(a, b) && a.role == b.role; },
};

void refill(Setups& setups, const Pairing::Pair& pair, std::uint64_t stream, double low, double high) {
  const auto positive = static_cast<std::int64_t>(stream >> 1);
  setups.reference.refills.push_back({pair.reference, positive, low, high});
  setups.candidate.refills.push_back({pair.candidate, positive, low, high});
}

/// A new seed changes every weight but the constants, such as a norm's ones and zeros.
void refill_constants(Setups& setups, const Probe& probe, const Slots& reference, const Pairing& pairing) {
  for (const Pairing::Pair& pair : pairing.pairs) {
    const Slot& slot = reference[pair.reference];
    const bool statistic = leaf(slot) == "running_mean" || leaf(slot) == "running_var";
    if (!slot.constant || !(slot.role == SlotRole::parameter || (statistic && pair.certain))) continue;
    // Uncertain ones all get the same values, so it does not matter which is which.
    const std::uint64_t stream = core::random_bits(probe.model_seed, pair.certain ? pair.reference + 1 : 0);
    const double value = *slot.constant;
    refill(setups, pair, stream + (value == 0 ? 2 : 0), value == 0 ? -0.5 : value / 2, value == 0 ? 0.5 : value * 1.5);
  }
}

}  // namespace

Pairing match_weights(const Slots& reference, const Slots& candidate) { return Matcher(reference, candidate).match(); }

std::vector<Copy> weights_to_copy(const Slots& reference, const Slots& candidate) {
  std::vector<int> ours = saved_slots(reference);
  std::vector<int> theirs = saved_slots(candidate);
  std::vector<Copy> copies;
  for (const auto alike : kCopyRules) {
    for (const int first : std::vector(ours)) {
      const auto group = [&](const std::vector<int>& indices, const Slots& slots) {
        std::vector<int> found;
        std::ranges::copy_if(indices, std::back_inserter(found),
                             [&](int i) { return alike(reference[first], slots[i]); });
        return found;
      };
      const std::vector<int> sources = group(ours, reference);
      const std::vector<int> targets = group(theirs, candidate);
      for (std::size_t i = 0; sources.size() == targets.size() && i < sources.size(); ++i) {
        if (reference[sources[i]].contents != candidate[targets[i]].contents)
          copies.push_back({sources[i], targets[i]});
        std::erase(ours, sources[i]);
        std::erase(theirs, targets[i]);
      }
    }
  }
  return copies;
}

void assume_copied(const Slot& source, Slot& target) {
  std::tie(target.constant, target.contents, target.bytes) = std::tie(source.constant, source.contents, source.bytes);
}

Setups plan_setups(const Probe& probe, bool differentiates, const Slots& reference, const Pairing& pairing) {
  Setups setups;
  setups.candidate.kept_dtype = pairing.unmatched;
  if (probe.other_weights) refill_constants(setups, probe, reference, pairing);
  if (std::ranges::all_of(pairing.packed_reference, [&](int r) { return reference[r].role == SlotRole::parameter; })) {
    setups.reference.changed = pairing.packed_reference;
    setups.candidate.changed = pairing.packed_candidate;
  }
  for (const Pairing::Pair& pair : pairing.pairs) {
    const Slot& slot = reference[pair.reference];
    if (slot.role != SlotRole::parameter || !slot.is_float) continue;
    setups.reference.changed.push_back(pair.reference);
    setups.candidate.changed.push_back(pair.candidate);
    if (differentiates && pair.same_layout && pair.certain) {
      setups.reference.differentiated.push_back({pair.reference, "grad of " + slot.name});
      setups.candidate.differentiated.push_back({pair.candidate, "grad of " + slot.name});
    }
  }
  return setups;
}

}  // namespace warpvet::verify
