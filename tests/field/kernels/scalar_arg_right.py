import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def loss_kernel(x_ptr, label_ptr, loss_ptr, n, BLOCK: tl.constexpr, SMOOTH: tl.constexpr = 0.0):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n + cols, mask=cols < n, other=float("-inf")).to(tl.float32)
    x = x - tl.max(x, axis=0)
    x = x - tl.log(tl.sum(tl.exp(x), axis=0))
    label = tl.load(label_ptr + row)
    loss = -tl.sum(tl.where(cols == label, x, 0.0), axis=0)
    if SMOOTH > 0.0:
        loss = (1.0 - SMOOTH) * loss - SMOOTH * tl.sum(tl.where(cols < n, x, 0.0), axis=0) / n
    tl.store(loss_ptr + row, tl.where(label == -100, 0.0, loss))


class ModelNew(nn.Module):
    def __init__(self, label_smoothing):
        super().__init__()
        self.label_smoothing = label_smoothing

    def forward(self, logits, labels):
        rows, n = logits.shape
        assert labels.shape == (rows,)
        out = torch.empty(rows, device=logits.device, dtype=logits.dtype)
        loss_kernel[(rows,)](
            logits.contiguous(),
            labels.contiguous(),
            out,
            n,
            BLOCK=triton.next_power_of_2(n),
            SMOOTH=self.label_smoothing,
        )
        return out
