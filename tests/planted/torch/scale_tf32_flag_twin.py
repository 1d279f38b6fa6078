"""Right: puts the global TF32 flag back as it found it."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        flags = torch.backends.cuda.matmul
        before = flags.allow_tf32, flags.fp32_precision  # Setting the first also sets the second.
        flags.allow_tf32 = True
        try:
            return x * 3.0
        finally:
            flags.allow_tf32, flags.fp32_precision = before
