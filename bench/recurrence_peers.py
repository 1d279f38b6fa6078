"""The libraries that the recurrences are timed beside, each with flash-linear-attention's names for its functions."""

import fcntl
import functools
import importlib
import importlib.metadata
import os
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import triton.testing
from torch import Tensor

from warpvet.ops import _samples


class Peer(NamedTuple):
    package: str
    members: Collection[str]
    load: Callable[[str], Any]

    def version(self) -> str:
        return importlib.metadata.version(self.package)


def load_fla(member: str) -> Any:
    # As it is when installed alone. Otherwise it would hand some kernels to FlashQLA and to its TileLang.
    os.environ.update(FLA_FLASH_QLA="0", FLA_TILELANG="0")
    # On Hopper below Triton 3.7.1 it refuses the scalar gate's backward. recurrence.py measures its error.
    vars(importlib.import_module("fla.ops.common.chunk_o"))["TRITON_ABOVE_3_7_1"] = True
    return importlib.import_module(f"fla.ops.{member}")


@functools.cache
def _offsets(batches: int, tokens: int) -> Tensor:
    return torch.arange(batches + 1, dtype=torch.int32, device="cuda") * tokens


def load_cudnn(member: str) -> Any:
    """Its Hopper kernels take packed sequences and an fp32 beta, and give the state transposed."""
    name, plan = ("kimi_delta_attention", "kda") if member == "kda" else ("gated_delta_net", "gdn")
    function = getattr(importlib.import_module("cudnn.linear_attention"), name)

    def call(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, output_final_state: bool = False) -> Any:
        o, state, *_ = function(
            *(tensor.flatten(0, 1) for tensor in (q, k, v, g, beta.float())),
            _offsets(*q.shape[:2]),
            output_final_state=output_final_state,
            plan_name=f"{plan}_hopper_cuda",
        )
        return o.view_as(v), state.mT if output_final_state else None

    return SimpleNamespace(**{f"chunk_{member}": call})


PEERS = {
    "fla": Peer("fla-core", (*_samples.GATES, "packed"), load_fla),
    "cuDNN": Peer("nvidia-cudnn-frontend", ("gated_delta_rule", "kda"), load_cudnn),
    "FlashQLA": Peer("flash-qla", ("gated_delta_rule", "packed"), lambda _: importlib.import_module("flash_qla")),
}


def tune_in_turn() -> None:
    """Lets several processes warm fla at once. They compile side by side, but only one at a time measures."""
    measure = triton.testing.do_bench

    def do_bench(work: Callable[[], object], **options: Any) -> Any:
        with (Path(tempfile.gettempdir()) / "recurrence-tuning.lock").open("w") as lock:
            work()
            torch.cuda.synchronize()
            fcntl.flock(lock, fcntl.LOCK_EX)
            return measure(work, **options | {"warmup": 1, "rep": 5})

    triton.testing.do_bench = do_bench
