// Runs the candidate with different bytes in fresh memory, and compares the runs with each other.
#include "verify/examining/procedure.hpp"
#include "verify/examining/reruns.hpp"

namespace warpvet::verify::procedures {

void poisons(Examiner& examiner, Trial& trial, Outcome& outcome) {
  const std::optional<Answer> answer = examiner.ask(trial, outcome);
  if (!answer) return;
  const Answer& first = *answer;
  outcome.counts = true;
  // NaN in every float type, which max and min ignore; then a huge finite number, which they do not.
  for (const std::uint8_t poison : {0xFF, 0x7B}) {
    const Answer poisoned = trial.attempt({.poison = poison});
    if (poisoned.failure) {
      outcome.ended_process = !poisoned.failure->is_survivable();
      return outcome.add(Kind::unwritten, "it fails when fresh memory is not zero: " + poisoned.failure->message);
    }
    // Drift is ORD-02's to report. A poison that is read makes a far larger change.
    const auto change = find_change(first, poisoned);
    if (!change || change->relative < 0x1p-10) continue;
    const auto again = rerun(trial, {}, outcome);
    if (!again) return;
    const auto drift = find_change(first, *again);
    if (!drift || change->relative > 64 * drift->relative) {
      const std::string detail = change->text + " with other bytes in fresh memory";
      const auto clue = std::ranges::find(poisoned.seen.clues, Kind::unwritten, &Fault::kind);
      if (clue == poisoned.seen.clues.end()) return outcome.add({Kind::unwritten, detail, {}, change->element});
      return outcome.add({Kind::unwritten, detail + "; " + clue->detail, clue->line});
    }
  }
}

}  // namespace warpvet::verify::procedures
