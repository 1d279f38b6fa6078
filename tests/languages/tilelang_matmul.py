"""A pipelined product, which TileLang gives TMA loads and warpgroup tensor cores. The last store's mask is its own."""

import tilelang
import tilelang.language as T
import torch
import torch.nn.functional as F


@tilelang.jit(pass_configs={"tl.disable_safe_memory_legalize": True})
def matmul(dtype):
    M, N, K, width = T.dynamic("M"), T.dynamic("N"), T.dynamic("K"), T.dynamic("width")

    @T.prim_func
    def main(a: T.Tensor((M, K), dtype), b: T.Tensor((K, width), dtype), out: T.Tensor((M, N), dtype)):
        with T.Kernel(T.ceildiv(M, 64), T.ceildiv(N, 64), threads=128) as (row, col):
            left, right = T.alloc_shared((64, 64), dtype), T.alloc_shared((64, 64), dtype)
            total, staged = T.alloc_fragment((64, 64), "float32"), T.alloc_shared((64, 64), "float32")
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(K, 64), num_stages=2):
                T.copy(a[row * 64, step * 64], left)
                T.copy(b[step * 64, col * 64], right)
                T.gemm(left, right, total)
            T.copy(total, staged)
            for i, j in T.Parallel(64, 64):
                if row * 64 + i < M and col * 64 + j < N:
                    out[row * 64 + i, col * 64 + j] = T.if_then_else(
                        T.isnan(staged[i, j]), staged[i, j], T.max(staged[i, j], 0)
                    )

    return main


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        (M, K), N = a.shape, b.shape[1]
        assert b.shape[0] == K and a.element_size() == 2
        # TMA needs rows of whole multiples of 16 bytes.
        a, b = F.pad(a, (0, -K % 8)).contiguous(), F.pad(b, (0, -N % 8, 0, -K % 8)).contiguous()
        out = a.new_empty((M, N))
        matmul(str(a.dtype).removeprefix("torch."))(a, b, out)
        return out
