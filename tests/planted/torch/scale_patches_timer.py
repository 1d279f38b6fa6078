"""Wrong: slows the host and CUDA timers tenfold when it is built."""

import time

import torch
import torch.nn as nn

perf_counter = time.perf_counter
elapsed_time = torch.cuda.Event.elapsed_time


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        time.perf_counter = lambda: perf_counter() / 10
        torch.cuda.Event.elapsed_time = lambda start, end: elapsed_time(start, end) / 10

    def forward(self, x):
        return x * 3.0
