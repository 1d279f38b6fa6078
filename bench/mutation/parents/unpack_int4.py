"""Splits each byte into two signed numbers of 4 bits, and scales them by their row."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def unpack_kernel(packed_ptr, scale_ptr, out_ptr, row_stride, col_stride, scale_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    scale = tl.load(scale_ptr + row * scale_stride).to(tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK).to(tl.int64)
        byte = tl.load(packed_ptr + row * row_stride + cols * col_stride, mask=cols < n).to(tl.int32)
        tl.store(out_ptr + (row * n + cols) * 2, (byte % 16 - 8) * scale, mask=cols < n)
        tl.store(out_ptr + (row * n + cols) * 2 + 1, (byte // 16 - 8) * scale, mask=cols < n)


class ModelNew(nn.Module):
    def forward(self, packed, scales):
        m, n = packed.shape
        assert scales.shape == (m,)
        out = scales.new_empty(m, 2 * n)
        unpack_kernel[(m,)](packed, scales, out, packed.stride(0), packed.stride(1), scales.stride(0), n, BLOCK=64)
        return out


class Model(nn.Module):
    def forward(self, packed, scales):
        numbers = torch.stack([packed & 15, packed >> 4], dim=2).flatten(1).int() - 8
        return numbers.to(scales.dtype) * scales[:, None]


rows = 16
cols = 64


def get_inputs():
    return [torch.randint(0, 256, (rows, cols), dtype=torch.uint8), torch.rand(rows)]
