"""How often one audit of a corpus gives a verdict, and how often that is another audit's."""

import argparse
import collections
import csv
from pathlib import Path
from typing import NamedTuple

from warpvet.audit.database import open_database

VERDICTS = ("pass", "fail")
_QUERY = """
SELECT id, coalesce(verdict, iif(cause IS NULL, 'pending', 'inconclusive')), coalesce(reason, cause, ''),
       (SELECT gate || ' ' || kind FROM findings WHERE pair = rows.pair AND severity = 'fail' ORDER BY number),
       (SELECT coalesce(group_concat(gate, ' '), '') FROM findings WHERE pair = rows.pair AND severity = 'fail')
FROM rows LEFT JOIN results USING (pair)"""


class Outcome(NamedTuple):
    verdict: str
    reason: str
    first_failure: str | None
    failed_gates: str

    def __str__(self) -> str:
        why = self.first_failure or self.failed_gates or self.reason.partition("\n")[0][:120]
        return f"{self.verdict} ({why})" if why else self.verdict


def outcomes_in(path: Path) -> dict[str, Outcome]:
    if path.suffix == ".csv":  # A report's rows, which do not keep the order of findings.
        with path.open(newline="") as rows:
            return {row["id"]: Outcome(row["verdict"], "", None, row["failed_gates"]) for row in csv.DictReader(rows)}
    with open_database(path) as database:
        return {name: Outcome(*rest) for name, *rest in database.execute(_QUERY)}


def share(count: int, total: int) -> str:
    return f"{count} of {total}" + (f" ({count / total:.1%})" if total else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tested", type=Path, help="the database of one audit, such as the simulator's")
    parser.add_argument("reference", type=Path, help="that of another, such as a GPU's, or its report as CSV")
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
    shared = sum(bool(set(one.failed_gates.split()) & set(other.failed_gates.split())) for one, other in failed)
    print(f"where both fail, some gate fails in both: {share(shared, len(failed))}")
    if ordered := [(one, other) for one, other in failed if one.first_failure and other.first_failure]:
        alike = sum(one.first_failure == other.first_failure for one, other in ordered)
        print(f"  and the first gate and kind agree: {share(alike, len(ordered))}")
    for name, (one, other) in sorted(pairs.items()):
        if one.verdict != other.verdict or one.verdict not in VERDICTS:
            print(f"{name}: {one}, against {other}")


if __name__ == "__main__":
    main()
