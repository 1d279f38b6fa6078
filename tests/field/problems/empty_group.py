import torch
import torch.nn as nn


class Model(nn.Module):
    """Sums the first counts[e] rows of each expert's buffer."""

    def forward(self, x, counts):
        live = torch.arange(x.shape[1], device=x.device)[None, :] < counts[:, None]
        return torch.where(live[:, :, None], x, 0).sum(1)


experts = 8
slots = 32
hidden = 64


def get_inputs():
    return [torch.randn(experts, slots, hidden), torch.randint(1, slots + 1, (experts,))]


def get_init_inputs():
    return []
