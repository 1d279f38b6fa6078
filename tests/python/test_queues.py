"""Which candidates may have a context with few hardware queues."""

import os
from unittest import mock

import pytest

from warpvet.protocol.messages import Code, Open
from warpvet.worker.devices.cuda.queues import choose_queues, may_hide_streams

EXTENSION = "from torch.utils.cpp_extension import load_inline\nSOURCE = 'k<<<1, 1, 0, getCurrentCUDAStream()>>>();'\n"


@pytest.mark.parametrize(
    "source, launches, copies",
    [
        ("import torch, triton  # It is known at compile time.", 1, 1),
        ("import torch\nf = torch.compile(f)", 8, 8),
        ("from torch import compile", 8, 8),
        ("import torch\nside = torch.cuda.Stream()", 8, 8),
        ("import torch; import threading", 8, 8),
        (EXTENSION, 8, 1),
        (EXTENSION + "FILES = {'task.py': ''}\nimport task", 8, 1),
        (EXTENSION + "import helper", 8, 8),
        (EXTENSION.replace("k<<<", "cudaMemcpy(a, b); k<<<"), 8, 8),
        (EXTENSION.replace("getCurrentCUDAStream", "getStreamFromPool"), 8, 8),
        (EXTENSION.replace("k<<<", "cudaStreamCreateWithFlags(&s, 1); k<<<"), 8, 8),
        (EXTENSION.replace("k<<<", "py::class_<Layer>(m); k<<<"), 8, 8),
        (EXTENSION + "load('name', ['unseen.cu'])", 8, 8),
    ],
)
def test_a_stream_that_cannot_be_seen_shares_no_queue(source, launches, copies):
    with mock.patch.dict(os.environ):
        choose_queues(Open(role="candidate", code=Code(source=source)))
        given = [int(os.environ[f"CUDA_DEVICE_MAX{kind}_CONNECTIONS"]) for kind in ("", "_COPY")]
        assert may_hide_streams() == (copies > 1)
    assert given == [launches, copies]
