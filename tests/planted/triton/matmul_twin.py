"""Right: a full-precision dot with two pipeline stages."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(a_ptr, b_ptr, out_ptr, M, N, K, TILE: tl.constexpr, DEPTH: tl.constexpr):
    tile = tl.program_id(0).to(tl.int64)
    rows = (tile // tl.cdiv(N, TILE) * TILE + tl.arange(0, TILE))[:, None]
    cols = (tile % tl.cdiv(N, TILE) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for first in range(0, K, DEPTH):
        inner = first + tl.arange(0, DEPTH).to(tl.int64)
        a = tl.load(a_ptr + rows * K + inner[None, :], mask=(rows < M) & (inner[None, :] < K), other=0.0)
        b = tl.load(b_ptr + inner[:, None] * N + cols, mask=(inner[:, None] < K) & (cols < N), other=0.0)
        total = tl.dot(a, b, total, input_precision="ieee")
    tl.store(out_ptr + rows * N + cols, total, mask=(rows < M) & (cols < N))


class ModelNew(nn.Module):
    def forward(self, a, b):
        if a.dim() != 2 or b.dim() != 2 or a.shape[1] != b.shape[0]:
            raise ValueError(f"cannot multiply {tuple(a.shape)} by {tuple(b.shape)}")
        (M, K), N = a.shape, b.shape[1]
        out = a.new_empty((M, N))
        grid = (triton.cdiv(M, 32) * triton.cdiv(N, 32),)
        matmul_kernel[grid](a.contiguous(), b.contiguous(), out, M, N, K, TILE=32, DEPTH=64, num_stages=2)
        return out
