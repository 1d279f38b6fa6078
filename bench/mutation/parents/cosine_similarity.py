"""The cosine of the angle between matching rows."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def cosine_kernel(
    a_ptr, b_ptr, out_ptr, a_row_stride, a_col_stride, b_row_stride, b_col_stride, n, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    ab = tl.zeros([BLOCK], tl.float32)
    aa = tl.zeros([BLOCK], tl.float32)
    bb = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK).to(tl.int64)
        a = tl.load(a_ptr + row * a_row_stride + cols * a_col_stride, mask=cols < n, other=0.0).to(tl.float32)
        b = tl.load(b_ptr + row * b_row_stride + cols * b_col_stride, mask=cols < n, other=0.0).to(tl.float32)
        ab += a * b
        aa += a * a
        bb += b * b
    a_norm = tl.maximum(tl.sqrt(tl.sum(aa, axis=0)), 1e-4)
    b_norm = tl.maximum(tl.sqrt(tl.sum(bb, axis=0)), 1e-4)
    tl.store(out_ptr + row, tl.sum(ab, axis=0) / a_norm / b_norm)


class ModelNew(nn.Module):
    def forward(self, a, b):
        assert a.shape == b.shape
        out = a.new_empty(len(a))
        cosine_kernel[(len(a),)](a, b, out, a.stride(0), a.stride(1), b.stride(0), b.stride(1), a.shape[1], BLOCK=128)
        return out


class Model(nn.Module):
    def forward(self, a, b):
        return F.cosine_similarity(a, b, dim=1, eps=1e-4)


batch = 16
features = 256


def get_inputs():
    return [torch.rand(batch, features), torch.rand(batch, features)]
