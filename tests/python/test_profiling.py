"""How RES-02 comes to see the kernels of a registered operation on a GPU. Here a stand-in plays the profiler."""

import contextlib
import json
from pathlib import Path
from unittest import mock

import pytest
import torch

from warpvet.protocol.messages import CompiledKernel
from warpvet.worker.monitors.profiling import Profiles


def launch(name):
    return {"cat": "kernel", "name": name, "args": {"registers per thread": 168, "shared memory": 4096}}


class Profile(contextlib.AbstractContextManager):
    def __exit__(self, *error):
        pass

    def export_chrome_trace(self, path):
        events = [launch("scan"), launch("scan"), launch("void at::native::fill<float>()"), {"name": "cuLaunchKernel"}]
        Path(path).write_text(json.dumps({"traceEvents": events}))


@pytest.mark.parametrize(
    ("outcome", "seen"),
    [(Profile(), [CompiledKernel(name="scan", registers=168, shared_memory=4096)]), (RuntimeError("no CUPTI"), [])],
    ids=["allowed", "not allowed"],
)
def test_an_operation_is_profiled_once_and_always_run(outcome, seen, monkeypatch):
    start, launches = mock.Mock(side_effect=[outcome]), mock.Mock(**{"clock.paused": contextlib.nullcontext})
    monkeypatch.setattr(torch.autograd.profiler, "profile", start)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    profiles = Profiles(launches)
    for value in (1.0, 2.0):
        assert profiles.run(torch.ops.aten.neg.default, [torch.tensor(value)], {}) == -value
    assert start.call_count == 1
    assert [call.args[0].resources for call in launches.note.call_args_list] == [seen, seen]
