"""How often one audit of a corpus gives a verdict, and how often that is another audit's, at each level."""

import argparse
import collections
import csv
from pathlib import Path
from typing import NamedTuple

from warpvet.audit.database import open_database
from warpvet.contract import LEVELS

VERDICTS = ("pass", "fail")
_QUERY = """
SELECT id, coalesce(verdict, iif(cause IS NULL, 'pending', 'inconclusive')), coalesce(holds, ''),
       coalesce((SELECT gate || ' ' || kind FROM findings WHERE pair = rows.pair AND severity = 'fail' ORDER BY number),
                reason, cause, '')
FROM rows LEFT JOIN results USING (pair) ORDER BY rows.rowid"""


class Outcome(NamedTuple):
    """Of an audit at drop-in. `why` is its first failure, or the reason that it has no verdict."""

    verdict: str
    holds: str
    why: str

    def verdict_at(self, level: str) -> str:
        """Levels are judged from the lowest up, so a failure above one that is held says nothing against it."""
        is_held = self.holds in LEVELS[LEVELS.index(level) :]
        return "pass" if is_held and level != LEVELS[-1] else self.verdict

    def __str__(self) -> str:
        return f"{self.verdict}, holds {self.holds or 'no level'}" + (f" ({self.why})" if self.why else "")


Pairs = dict[str, tuple[Outcome, Outcome]]


def outcomes_in(path: Path) -> dict[str, Outcome]:
    with open_database(path) as database:
        rows = database.execute(_QUERY)
        return {name: Outcome(verdict, holds, why.partition("\n")[0][:120]) for name, verdict, holds, why in rows}


def read_pairs(path: Path) -> Pairs:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))

    def outcome(row: dict[str, str], side: str) -> Outcome:
        return Outcome(*(row[f"{side}_{field}"] for field in Outcome._fields))

    return {row["id"]: (outcome(row, "sim"), outcome(row, "gpu")) for row in rows}


def share(count: int, total: int) -> str:
    return f"{count} of {total}" + (f" ({count / total:.1%})" if total else "")


def print_agreement(pairs: Pairs) -> None:
    for side, label in enumerate(("tested", "reference")):
        counts = collections.Counter(pair[side].verdict for pair in pairs.values())
        print(f"{label} gives a verdict: {share(counts['pass'] + counts['fail'], len(pairs))}, from {dict(counts)}")
    differing = {name for name, (one, _) in pairs.items() if one.verdict == "inconclusive"}
    for level in LEVELS[1:]:
        verdicts = {name: (one.verdict_at(level), other.verdict_at(level)) for name, (one, other) in pairs.items()}
        judged = {name: two for name, two in verdicts.items() if set(two) <= set(VERDICTS)}
        different = {name for name, (one, other) in judged.items() if one != other}
        print(f"at {level} the verdicts agree: {share(len(judged) - len(different), len(judged))}")
        for verdict in VERDICTS:
            found = [one for one, other in judged.values() if other == verdict]
            print(f"  where the reference says {verdict}: {share(found.count(verdict), len(found))}")
        differing |= different
    failed = [(one, other) for one, other in pairs.values() if one.verdict == other.verdict == "fail"]
    alike = sum(one.why == other.why for one, other in failed)
    print(f"where both fail, the first gate and kind agree: {share(alike, len(failed))}")
    for name in sorted(differing):
        print(f"{name}: {pairs[name][0]}, against {pairs[name][1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tested", type=Path, help="an audit's database, such as the simulator's, or a CSV of both")
    parser.add_argument("reference", type=Path, nargs="?", help="another audit's database, such as a GPU's")
    arguments = parser.parse_args()
    if arguments.reference is None:
        pairs = read_pairs(arguments.tested)
    else:
        tested, reference = outcomes_in(arguments.tested), outcomes_in(arguments.reference)
        pairs = {name: (one, reference[name]) for name, one in tested.items() if name in reference}
        print(f"rows in both: {len(pairs)}; in only one: {len(tested.keys() ^ reference.keys())}")
    print_agreement(pairs)


if __name__ == "__main__":
    main()
