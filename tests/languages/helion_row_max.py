"""It indexes the flat tensor, so the mask of each row's end is its own."""

import helion
import helion.language as hl
import torch


@helion.kernel(configs=[helion.Config(block_sizes=[4]), helion.Config(block_sizes=[8])], static_shapes=False)
def row_max(x):
    rows, cols = x.shape
    flat, out = x.view(-1), torch.empty([rows], dtype=x.dtype, device=x.device)
    for tile in hl.tile(rows):
        best = hl.full([tile, 64], -float("inf"), dtype=torch.float32)
        for first in hl.grid(0, cols, 64):
            at = first + hl.arange(64)[None, :]
            values = hl.load(flat, [tile.index[:, None] * cols + at], extra_mask=at < cols).to(torch.float32)
            best = torch.maximum(best, torch.where(at < cols, values, -float("inf")))
        out[tile] = best.amax(-1).to(x.dtype)
    return out


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return row_max(x.contiguous())
