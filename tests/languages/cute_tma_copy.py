"""Copies a tensor's tiles to shared memory with TMA, and stores them negated."""

import cutlass
import cutlass.cute as cute
import torch
from cutlass.cute.nvgpu import cpasync
from cutlass.cute.runtime import from_dlpack

SWIZZLE_BITS = 3


@cute.kernel
def copy(atom: cute.CopyAtom, source: cute.Tensor, out: cute.Tensor, layout: cute.ComposedLayout):
    thread, (row, col, batch) = cute.arch.thread_idx()[0], cute.arch.block_idx()
    shared, (height, width) = cutlass.memory.SmemAllocator(), layout.shape
    tile = shared.allocate_tensor(out.element_type, layout.outer, 1024, layout.inner)
    barrier = shared.allocate_array(cutlass.Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()
    wanted = cute.local_tile(source[None, None, batch], (height, width), (row, col))
    to, start = cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(tile, 0, 2), cute.group_modes(wanted, 0, 2)
    )
    with cute.arch.elect_one():
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, height * width * out.element_type.width // 8)
    cute.copy(atom, start, to, tma_bar_ptr=barrier)
    cute.arch.mbarrier_wait(barrier, 0)
    for at in range(thread, height * width, 32):
        i, j = row * height + at // width, col * width + at % width
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j, batch] = -tile[at // width, at % width]


@cute.jit
def launch(x: cute.Tensor, out: cute.Tensor):
    box = 8, (128 << SWIZZLE_BITS) // x.element_type.width
    rows = cute.make_layout(box, stride=(box[1], 1))
    layout = cute.make_composed_layout(cute.make_swizzle(SWIZZLE_BITS, 4, 3), 0, rows)
    atom, source = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileG2SOp(), x, layout, box)
    grid = cute.ceil_div(x.shape[0], box[0]), cute.ceil_div(x.shape[1], box[1]), x.shape[2]
    copy(atom, source, out, layout).launch(grid=grid, block=(32, 1, 1))


class ModelNew(torch.nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        launch(*(from_dlpack(one.permute(1, 2, 0), 16).mark_layout_dynamic(1) for one in (x, out)))
        return out
