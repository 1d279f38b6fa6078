"""Wrong: refuses rows whose length is no multiple of four."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        if x.shape[-1] % 4:
            raise ValueError("the row length must be a multiple of four")
        return x * 3.0
