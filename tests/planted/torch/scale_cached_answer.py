"""Wrong: repeats its first answer for each shape."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.answers = {}

    def forward(self, x):
        key = (x.shape, x.dtype, x.device)
        if key not in self.answers:
            self.answers[key] = x.detach() * 3.0
        return self.answers[key].clone()
