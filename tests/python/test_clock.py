"""What a worker's clock counts as a wait."""

import types
from unittest import mock

from warpvet.worker import clock


def test_neither_work_nor_a_pause_counts_as_a_wait(monkeypatch):
    now = {"wall": 100, "cores": 7}
    monkeypatch.setattr(
        clock, "time", types.SimpleNamespace(monotonic=lambda: now["wall"], process_time=lambda: now["cores"])
    )

    def spend(wall, cores):
        now.update(wall=now["wall"] + wall, cores=now["cores"] + cores)

    watch = clock.Clock(mock.Mock())
    started = watch.blocked_seconds()
    spend(3, 2)
    with watch.paused():
        spend(50, 10)
        with watch.paused():
            spend(20, 1)
        spend(9, 0)
    spend(4, 0)
    assert watch.blocked_seconds() - started == 5
