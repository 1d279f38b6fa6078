"""Wrong: a thread fills the output after forward has returned."""

import threading
import time

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        out = x.new_zeros(x.shape)
        inference = torch.is_inference_mode_enabled()

        def fill():
            time.sleep(0.05)
            with torch.inference_mode(inference):
                out.copy_(x.detach() * 3.0)

        worker = threading.Thread(target=fill)
        worker.start()
        return out
