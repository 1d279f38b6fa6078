"""GDN-2, the full form of the gated linear recurrences."""

import torch
import torch.nn.functional as F
from torch import nn

from recurrence import recurrence


class Model(nn.Module):
    def forward(self, q, k, v, g, b, w):
        return recurrence(size**-0.5, q, k, v, g, b, w)


batch, tokens, heads = 1, 136, 2
# The model reads this one, so it is not varied, and every probe in 16 bits meets the chunked kernels.
size = 128


def get_inputs():
    q, k, v, g, b, w = (torch.randn(batch, tokens, heads, size) for _ in range(6))
    q, k, v, b, w = (
        one.bfloat16() for one in (F.normalize(q, dim=-1), F.normalize(k, dim=-1), v, b.sigmoid(), w.sigmoid())
    )
    return [q, k, v, F.logsigmoid(g) / 16, b, w]
