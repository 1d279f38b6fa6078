"""Right: the worker takes on the caller's stream and autograd mode, and is joined."""

import contextlib
import threading

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        out = x.new_zeros(x.shape)
        stream = torch.cuda.stream(torch.cuda.current_stream(x.device)) if x.is_cuda else contextlib.nullcontext()
        inference, grad = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

        def fill():
            with stream, torch.inference_mode(inference), torch.set_grad_enabled(grad):
                out.copy_(x * 3.0)

        worker = threading.Thread(target=fill)
        worker.start()
        worker.join()
        return out
