import time

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        time.sleep(0.25)  # stands for a call that takes a quarter of a second
        return torch.relu(x)
