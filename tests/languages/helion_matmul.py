"""It has no configuration, so the default one is judged. Helion makes each mask from a tile's extent."""

import helion
import helion.language as hl
import torch


@helion.kernel(static_shapes=False)
def matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    assert b.shape[0] == K
    out = torch.empty([M, N], dtype=a.dtype, device=a.device)
    for rows, cols in hl.tile([M, N]):
        total = hl.zeros([rows, cols], dtype=torch.float32)
        for inner in hl.tile(K):
            total = torch.addmm(total, a[rows, inner], b[inner, cols])
        out[rows, cols] = torch.relu(total).to(a.dtype)
    return out


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        return matmul(a, b)
