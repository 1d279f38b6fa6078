"""Random accesses to shared memory, against a model of which of them race."""

import itertools
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st
from watch import ptx_kernel, result_of

from warpvet import sim

BYTES, THREADS = 32, 96
quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)


class Access(NamedTuple):
    thread: int
    writes: bool
    width: int
    place: int

    @property
    def span(self):
        start = self.place // self.width * self.width
        return range(start, start + self.width)


def phases_of(threads):
    """Lists of accesses, with a barrier after each list."""
    access = st.builds(Access, st.sampled_from(threads), st.booleans(), st.sampled_from([1, 2, 4]), st.integers(0, 15))
    return st.lists(st.lists(access, max_size=5), min_size=1, max_size=4)


def findings_of(phases, seed, cleared=True):
    lines = [f".shared .align 16 .b8 tile[{BYTES}];"]
    if cleared:
        lines += [f"st.shared.u32 [tile+{at}], 0;" for at in range(0, BYTES, 4)] + ["bar.sync 0;"]
    # No two stores share a byte's value, since a store that changes nothing does not race.
    values = itertools.count(1)
    for phase in phases:
        for access in phase:
            kind, address = f"shared.u{8 * access.width}", f"[tile+{access.span.start}]"
            value = int.from_bytes(bytes([next(values)] * access.width))
            lines.append(f"setp.eq.u32 %p, %t, {access.thread};")
            lines.append(f"@%p st.{kind} {address}, {value};" if access.writes else f"@%p ld.{kind} %r, {address};")
        lines.append("bar.sync 0;")
    result = result_of(sim.Module(ptx_kernel("\n".join(lines))), "k", 1, THREADS, None, seed=seed)
    return {(finding.kind, finding.severity) for finding in result.findings}


def racing_threads(phases):
    return [
        (one.thread, other.thread)
        for phase in phases
        for one, other in itertools.combinations(phase, 2)
        if one.thread != other.thread and (one.writes or other.writes) and set(one.span) & set(other.span)
    ]


@quick
@given(phases_of([0, 1, 32, 63, 64]), st.integers(0, 99))
def test_fault_exactly_when_two_warps_race(phases, seed):
    pairs = racing_threads(phases)
    found = findings_of(phases, seed)
    assert (("race", "fault") in found) == any(one // 32 != other // 32 for one, other in pairs)
    assert bool(found) <= bool(pairs)


@quick
@given(phases_of([0, 1, 31]), st.integers(0, 99))
def test_departure_exactly_when_two_lanes_race(phases, seed):
    assert findings_of(phases, seed) == ({("race", "departure")} if racing_threads(phases) else set())


@quick
@given(phases_of([40]), st.integers(0, 99))
def test_unwritten_exactly_when_a_byte_is_read_first(phases, seed):
    written, expected = set(), set()
    for access in itertools.chain(*phases):
        if access.writes:
            written.update(access.span)
        elif not written.issuperset(access.span):
            expected = {("unwritten", "fault")}
    assert findings_of(phases, seed, cleared=False) == expected
