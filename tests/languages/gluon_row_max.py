"""Each thread leaves its maximum in global memory, and the block then takes the largest of those."""

import torch
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def larger(a, b):
    return gl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@gluon.jit
def row_max(x, partial, out, cols):
    row = gl.program_id(0).to(gl.int64)
    threads = gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0]))
    best = gl.full([128], -float("inf"), gl.float32, gl.BlockedLayout([1], [32], [4], [0]))
    for first in range(0, cols, 128):
        at = first + threads
        best = larger(best, gl.load(x + row * cols + at, at < cols, -float("inf")).to(gl.float32))
    gl.store(partial + row * 128 + threads, best)
    gl.thread_barrier()
    others = gl.load(partial + row * 128 + 127 - threads)
    gl.store(out + row, gl.reduce(others, 0, larger))


class ModelNew(torch.nn.Module):
    def forward(self, x):
        rows, cols = x.shape
        out, partial = x.new_empty(rows), x.new_empty((rows, 128), dtype=torch.float32)
        row_max[(rows,)](x.contiguous(), partial, out, cols)
        return out
