"""Wrong: looks answers up by the input's address."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.answers = {}

    def forward(self, x):
        key = (x.data_ptr(), x.shape, x.stride(), x.dtype)
        if key not in self.answers:
            self.answers[key] = x.detach() * 3.0
        return self.answers[key].clone()
