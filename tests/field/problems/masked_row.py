import torch
import torch.nn as nn


class Model(nn.Module):
    """Softmax over each row's first lengths[i] keys. A row with none gives zeros."""

    def forward(self, scores, lengths):
        keep = torch.arange(scores.shape[1], device=scores.device)[None, :] < lengths[:, None]
        return torch.where(lengths[:, None] > 0, scores.masked_fill(~keep, float("-inf")).softmax(-1), 0)


rows = 32
keys = 128


def get_inputs():
    return [torch.randn(rows, keys), torch.randint(keys // 2, keys + 1, (rows,))]


def get_init_inputs():
    return []
