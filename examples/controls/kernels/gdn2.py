"""warpvet's own GDN-2, forward and backward."""

from torch import nn

from warpvet import ops


class ModelNew(nn.Module):
    def forward(self, q, k, v, g, b, w):
        return ops.chunk_gdn2(q, k, v, g, b, w)[0]
