"""The new moments of Adam, and the step that they give."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def adam_kernel(g_ptr, m_ptr, v_ptr, step_ptr, new_m_ptr, new_v_ptr, total, beta1, beta2, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    g = tl.load(g_ptr + offs, mask=keep).to(tl.float32)
    m = beta1 * tl.load(m_ptr + offs, mask=keep).to(tl.float32) + (1.0 - beta1) * g
    v = beta2 * tl.abs(tl.load(v_ptr + offs, mask=keep).to(tl.float32)) + (1.0 - beta2) * g * g
    tl.store(new_m_ptr + offs, m, mask=keep)
    tl.store(new_v_ptr + offs, v, mask=keep)
    tl.store(step_ptr + offs, m / (tl.sqrt(v) + 1e-4), mask=keep)


class ModelNew(nn.Module):
    def __init__(self, beta1, beta2):
        super().__init__()
        self.beta1, self.beta2 = beta1, beta2

    def forward(self, g, m, v):
        assert g.shape == m.shape == v.shape
        g, m, v = g.contiguous(), m.contiguous(), v.contiguous()
        step, new_m, new_v = torch.empty_like(g), torch.empty_like(m), torch.empty_like(v)
        adam_kernel[(triton.cdiv(g.numel(), 512),)](
            g, m, v, step, new_m, new_v, g.numel(), self.beta1, self.beta2, BLOCK=512
        )
        return step, new_m, new_v


class Model(nn.Module):
    def __init__(self, beta1, beta2):
        super().__init__()
        self.beta1, self.beta2 = beta1, beta2

    def forward(self, g, m, v):
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v.abs() + (1 - self.beta2) * g * g
        return m / (v.sqrt() + 1e-4), m, v


count = 2048
beta1 = 0.75
beta2 = 0.875


def get_inputs():
    return [torch.randn(count), torch.randn(count), torch.rand(count)]


def get_init_inputs():
    return [beta1, beta2]
