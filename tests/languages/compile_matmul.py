"""torch.compile round a Triton product."""

import torch
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, out, M, N, K, TILE: tl.constexpr):
    rows = (tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE))[:, None]
    cols = (tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for first in range(0, K, TILE):
        inner = first + tl.arange(0, TILE).to(tl.int64)
        left = tl.load(a + rows * K + inner[None, :], (rows < M) & (inner[None, :] < K), 0.0)
        right = tl.load(b + inner[:, None] * N + cols, (inner[:, None] < K) & (cols < N), 0.0)
        total = tl.dot(left, right, total)
    result = tl.maximum(total, 0.0, propagate_nan=tl.PropagateNan.ALL)
    tl.store(out + rows * N + cols, result, (rows < M) & (cols < N))


class ModelNew(torch.nn.Module):
    @torch.compile
    def forward(self, a, b):
        (M, K), N = a.shape, b.shape[1]
        assert b.shape[0] == K
        out = a.new_empty((M, N))
        matmul[(triton.cdiv(M, 32), triton.cdiv(N, 32))](a.contiguous(), b.contiguous(), out, M, N, K, 32)
        return out
