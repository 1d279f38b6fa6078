"""Each thread leaves its maximum in shared memory, and the first takes the largest of those."""

import cutlass
import cutlass.cute as cute
import cutlass.torch
import torch
from cutlass.cute.runtime import from_dlpack


@cute.jit
def larger(a, b):
    return cute.arch.fmax(a, b, nan=True)


@cute.kernel
def row_max(x: cute.Tensor, out: cute.Tensor, cols: cutlass.Int32):
    thread, row = cute.arch.thread_idx()[0], cute.arch.block_idx()[0]
    partial = cutlass.memory.SmemAllocator().allocate_tensor(cutlass.Float32, cute.make_layout(64))
    best = -cutlass.Float32.inf
    for first in range(0, cols, 64):
        if first + thread < cols:
            best = larger(best, x[row * cols + first + thread].to(cutlass.Float32))
    partial[thread] = best
    cute.arch.sync_threads()
    if thread == 0:
        for other in range(64):
            best = larger(best, partial[other])
        out[row] = best.to(out.element_type)


@cute.jit
def launch(x: cute.Tensor, out: cute.Tensor, cols: cutlass.Int32, stream):
    row_max(x, out, cols).launch(grid=(cute.size(out), 1, 1), block=(64, 1, 1), stream=stream)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        out = x.new_empty(x.shape[0])
        tensors = [from_dlpack(one).mark_layout_dynamic(0) for one in (x.detach().contiguous().view(-1), out)]
        launch(*tensors, x.shape[1], cutlass.torch.current_stream())
        return out
