import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x_ptr, w_ptr, out_ptr, total, channels, length, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    w = tl.load(w_ptr + offs // length % channels, mask=offs < total).to(tl.float32)
    tl.store(out_ptr + offs, tl.load(x_ptr + offs, mask=offs < total).to(tl.float32) * w, mask=offs < total)


class Depthwise(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(channels, 1, 1))

    def forward(self, x):
        assert x.shape[1] == self.weight.shape[0]
        x = x.contiguous()
        out = torch.empty_like(x)
        scale_kernel[(triton.cdiv(x.numel(), 1024),)](
            x, self.weight, out, x.numel(), x.shape[1], x.shape[2], BLOCK=1024
        )
        return out


class ModelNew(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = Depthwise(channels)

    def forward(self, x):
        return self.conv(x)
