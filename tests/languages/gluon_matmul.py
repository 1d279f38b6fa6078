"""A product on Hopper's warpgroup tensor cores, from shared memory."""

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper


@gluon.jit
def matmul(a, b, out, M, N, K):
    blocked: gl.constexpr = gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0])
    shared: gl.constexpr = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)
    down = gl.arange(0, 64, layout=gl.SliceLayout(1, blocked))[:, None].to(gl.int64)
    across = gl.arange(0, 64, layout=gl.SliceLayout(0, blocked))[None, :].to(gl.int64)
    rows, cols = gl.program_id(0) * 64 + down, gl.program_id(1) * 64 + across
    left = gl.allocate_shared_memory(a.dtype.element_ty, [64, 64], shared)
    right = gl.allocate_shared_memory(b.dtype.element_ty, [64, 64], shared)
    total = gl.zeros([64, 64], gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16]))
    for first in range(0, K, 64):
        left.store(gl.load(a + rows * K + first + across, (rows < M) & (first + across < K), 0.0))
        right.store(gl.load(b + (first + down) * N + cols, (first + down < K) & (cols < N), 0.0))
        hopper.fence_async_shared()
        pending = hopper.warpgroup_mma(left, right, total, is_async=True)
        total = hopper.warpgroup_mma_wait(0, deps=[pending])
    result = gl.maximum(gl.convert_layout(total, blocked), 0.0, propagate_nan=tl.PropagateNan.ALL)
    gl.store(out + rows * N + cols, result, (rows < M) & (cols < N))


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        (M, K), N = a.shape, b.shape[1]
        assert b.shape[0] == K
        out = a.new_empty((M, N))
        matmul[(triton.cdiv(M, 64), triton.cdiv(N, 64))](a.contiguous(), b.contiguous(), out, M, N, K)
        return out
