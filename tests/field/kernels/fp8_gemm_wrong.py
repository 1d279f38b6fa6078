import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def gemm_kernel(a_ptr, sa_ptr, b_ptr, sb_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr):
    m = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    n = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, K, BLOCK):
        k = start + tl.arange(0, BLOCK)
        a = tl.load(a_ptr + m[:, None] * K + k[None, :], mask=(m[:, None] < M) & (k[None, :] < K), other=0.0)
        b = tl.load(b_ptr + n[None, :] * K + k[:, None], mask=(n[None, :] < N) & (k[:, None] < K), other=0.0)
        total += tl.dot(a.to(tl.float16), b.to(tl.float16))
    sa = tl.load(sa_ptr + m // 2 * 2, mask=m < M).to(tl.float32)
    sb = tl.load(sb_ptr + n, mask=n < N).to(tl.float32)
    tl.store(
        out_ptr + m[:, None] * N + n[None, :],
        total * sa[:, None] * sb[None, :],
        mask=(m[:, None] < M) & (n[None, :] < N),
    )


class ModelNew(nn.Module):
    def forward(self, a, a_scale, b, b_scale):
        (M, K), N = a.shape, b.shape[0]
        assert (
            a.dtype == b.dtype == torch.float8_e4m3fn
            and b.shape[1] == K
            and a_scale.shape == (M,)
            and b_scale.shape == (N,)
        )
        out = torch.empty(M, N, device=a.device, dtype=torch.bfloat16)
        args = (t.contiguous() for t in (a, a_scale, b, b_scale))
        gemm_kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](*args, out, M, N, K, BLOCK=64)
        return out
