"""The tensors of one probe, for a user who wants to look at them."""

import torch

from warpvet import _native
from warpvet.options import Options
from warpvet.programs import Program
from warpvet.protocol.messages import Question
from warpvet.request import ask_judge


def probe_tensors(
    problem: Program, kernel: Program, options: Options, question: Question
) -> dict[str, dict[str, torch.Tensor]]:
    """One probe's inputs, and both sides' results, as tensors on the CPU. A side that gives no answer has none."""

    def tensor_of(given: _native.Tensor) -> torch.Tensor:
        dtype = getattr(torch, given.dtype)
        return (
            torch.empty(given.shape, dtype=dtype) if 0 in given.shape else given.bytes(-1).view(dtype).view(given.shape)
        )

    found = ask_judge(problem, kernel, options, purpose="show", replay=question)
    if "reference" not in found:
        raise _native.CannotJudge(found["reason"])
    tensors: dict[str, dict[str, torch.Tensor]] = {"inputs": {}}
    for one in found["reference"]["inputs"]:
        dense = tensor_of(one["tensor"])
        tensors["inputs"][one["label"]] = _with_strides(dense, one["strides"]) if one["strides"] else dense
    for side in ("reference", "kernel"):
        results = found.get(side, {"results": ()})["results"]
        tensors[side] = {one["label"]: tensor_of(one["tensor"]) for one in results if one["tensor"] is not None}
    return tensors


def _with_strides(dense: torch.Tensor, strides: list[int]) -> torch.Tensor:
    view = dense.new_zeros(
        1 + sum(stride * max(size - 1, 0) for size, stride in zip(dense.shape, strides, strict=True))
    )
    view = view.as_strided(dense.shape, strides)
    # Along a broadcast axis there is only one place to write.
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
    view[once] = dense[once]
    return view
