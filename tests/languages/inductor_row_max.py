"""A file in the form of Inductor's output, with its kernel in a string and its own launcher."""

import torch
from torch._C import _cuda_getCurrentRawStream as get_raw_stream
from torch._inductor.async_compile import AsyncCompile

empty_strided_cuda = torch._C._dynamo.guards._empty_strided_cuda
async_compile = AsyncCompile()

row_max = async_compile.triton(
    "row_max",
    """
import torch
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties, ReductionHint

@triton_heuristics.reduction(
    size_hints={"x": 32, "r0_": 128},
    reduction_hint=ReductionHint.INNER,
    filename=__file__,
    triton_meta={
        "signature": {"in_ptr0": "*fp32", "out_ptr0": "*fp32", "xnumel": "i32", "r0_numel": "i32",
                      "XBLOCK": "constexpr", "R0_BLOCK": "constexpr"},
        "device": DeviceProperties.create(torch.device("cuda", 0)), "constants": {}, "configs": [{}],
    },
    inductor_meta={"grid_type": "Grid1D", "kernel_name": "row_max", "mutated_arg_names": []},
)
@triton.jit
def row_max(in_ptr0, out_ptr0, xnumel, r0_numel, XBLOCK: tl.constexpr, R0_BLOCK: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)[:, None]
    best = tl.full([XBLOCK, R0_BLOCK], float("-inf"), tl.float32)
    for first in range(0, r0_numel, R0_BLOCK):
        at = first + tl.arange(0, R0_BLOCK)[None, :]
        values = tl.load(in_ptr0 + rows * r0_numel + at, (rows < xnumel) & (at < r0_numel), float("-inf"))
        best = triton_helpers.maximum(best, values)
    tl.store(out_ptr0 + rows, triton_helpers.max2(best, 1)[:, None], rows < xnumel)
""",
    device_str="cuda",
)
async_compile.wait(globals())


class ModelNew(torch.nn.Module):
    def forward(self, x):
        rows, cols = x.shape
        with torch.cuda._DeviceGuard(0):
            torch.cuda.set_device(0)
            out = empty_strided_cuda((rows,), (1,), torch.float32)
            row_max.run(x.float().contiguous(), out, rows, cols, stream=get_raw_stream(0))
        return out.to(x.dtype)
