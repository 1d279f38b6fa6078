import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        import numpy as np

        y = x.detach().float().cpu().numpy()
        out = torch.empty(x.shape)
        np.maximum(y, 0, out=out.numpy())
        return out.to(x.device, x.dtype)
