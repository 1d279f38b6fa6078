"""How often one audit of a corpus gives a verdict, and how often that is another audit's."""

import argparse
import collections
from pathlib import Path
from typing import NamedTuple

from warpvet.audit.database import open_database

VERDICTS = ("pass", "fail")
_QUERY = """
SELECT id, coalesce(verdict, iif(cause IS NULL, 'pending', 'inconclusive')), coalesce(reason, cause, ''),
       (SELECT gate || ' ' || kind FROM findings WHERE pair = rows.pair AND severity = 'fail' ORDER BY number)
FROM rows LEFT JOIN results USING (pair)"""


class Outcome(NamedTuple):
    verdict: str
    reason: str
    first_failure: str | None

    def __str__(self) -> str:
        why = self.first_failure or self.reason.partition("\n")[0][:120]
        return f"{self.verdict} ({why})" if why else self.verdict


def outcomes_in(path: Path) -> dict[str, Outcome]:
    with open_database(path) as database:
        return {name: Outcome(*rest) for name, *rest in database.execute(_QUERY)}


def share(count: int, total: int) -> str:
    return f"{count} of {total}" + (f" ({count / total:.1%})" if total else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tested", type=Path, help="the database of one audit, such as the simulator's")
    parser.add_argument("reference", type=Path, help="that of another, such as a GPU's")
    arguments = parser.parse_args()
    tested, reference = outcomes_in(arguments.tested), outcomes_in(arguments.reference)
    pairs = {name: (one, reference[name]) for name, one in tested.items() if name in reference}
    print(f"rows in both: {len(pairs)}; in only one: {len(tested.keys() ^ reference.keys())}")
    for side, label in enumerate(("tested", "reference")):
        counts = collections.Counter(pair[side].verdict for pair in pairs.values())
        print(f"{label} gives a verdict: {share(counts['pass'] + counts['fail'], len(pairs))}, from {dict(counts)}")
    judged = [(one, other) for one, other in pairs.values() if one.verdict in VERDICTS and other.verdict in VERDICTS]
    print(f"the verdicts agree: {share(sum(one.verdict == other.verdict for one, other in judged), len(judged))}")
    for verdict in VERDICTS:
        found = [one.verdict for one, other in judged if other.verdict == verdict]
        print(f"  where the reference says {verdict}: {share(found.count(verdict), len(found))}")
    failed = [(one, other) for one, other in judged if one.verdict == other.verdict == "fail"]
    alike = sum(one.first_failure == other.first_failure for one, other in failed)
    print(f"where both fail, the first gate and kind agree: {share(alike, len(failed))}")
    for name, (one, other) in sorted(pairs.items()):
        if one.verdict != other.verdict or one.verdict not in VERDICTS:
            print(f"{name}: {one}, against {other}")


if __name__ == "__main__":
    main()
