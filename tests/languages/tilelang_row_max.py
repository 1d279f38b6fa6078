"""TileLang's own bounds checks and barriers are switched off, so the kernel has to write them."""

import tilelang
import tilelang.language as T
import torch

BY_HAND = {"tl.disable_safe_memory_legalize": True, "tl.disable_thread_storage_sync": True}


@T.macro
def larger(a, b):
    return T.if_then_else(T.isnan(a) or T.isnan(b), a + b, T.max(a, b))


@tilelang.jit(out_idx=[-1], pass_configs=BY_HAND)
def row_max(dtype):
    rows, cols = T.dynamic("rows"), T.dynamic("cols")

    @T.prim_func
    def main(x: T.Tensor((rows, cols), dtype), out: T.Tensor((rows,), dtype)):
        with T.Kernel(rows, threads=64) as row:
            thread = T.get_thread_binding()
            partial = T.alloc_shared((64,), "float32")
            best = T.alloc_local((1,), "float32")
            best[0] = -T.infinity("float32")
            for step in T.serial(T.ceildiv(cols, 64)):
                if step * 64 + thread < cols:
                    value = T.cast(x[row, step * 64 + thread], "float32")
                    best[0] = larger(best[0], value)
            partial[thread] = best[0]
            T.sync_threads()
            if thread == 0:
                for other in T.serial(64):
                    best[0] = larger(best[0], partial[other])
                out[row] = best[0]

    return main


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return row_max(str(x.dtype).removeprefix("torch."))(x.contiguous())
