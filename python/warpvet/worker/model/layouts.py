"""The same values under other strides."""

import torch

from warpvet.worker.narrow_floats import PACKED

# What stands in the gaps: finite, so that reading it gives a wrong value and not a NaN.
_FILLER = 113


def lay_out(dense: torch.Tensor, layout: str, stated_order: tuple[int, ...] | None) -> torch.Tensor:
    if dense.dtype == PACKED:
        return lay_out(dense.view(torch.uint8), layout, stated_order).view(PACKED)
    if layout == "dense" and stated_order is not None:
        return dense.permute(stated_order).contiguous().movedim(list(range(dense.dim())), stated_order)
    if layout == "dense" or dense.dim() == 0 or dense.numel() == 0:
        return dense
    if layout == "transposed":
        return dense.mT.contiguous().mT if dense.dim() > 1 else dense
    if layout == "channels_last":
        return dense.movedim(1, -1).contiguous().movedim(-1, 1) if dense.dim() > 2 else dense
    if layout == "broadcast" and not _can_broadcast(dense):
        return dense

    def roomy(*shape: int) -> torch.Tensor:
        # A stray index must stay a valid one.
        return dense.new_full(shape, _FILLER if dense.is_floating_point() else 0)

    *outer, length = dense.shape
    if layout == "broadcast":
        whole = roomy(*dense.shape)
        whole[0] = dense[0]
        return whole[:1].expand(dense.shape)
    if layout == "strided":
        return roomy(*outer, 2 * length)[..., ::2].copy_(dense)
    if layout == "padded":
        return roomy(*outer, length + 16)[..., :length].copy_(dense)
    return roomy(dense.numel() + 1)[1:].view(dense.shape).copy_(dense)


def lay_out_gradient(dense: torch.Tensor, layout: str) -> torch.Tensor:
    """One that is broadcast holds a single number, as the gradient of a sum does."""
    if layout != "broadcast" or dense.numel() == 0:
        return lay_out(dense, layout, None)
    return dense.flatten()[0].expand(dense.shape)


def _can_broadcast(values: torch.Tensor) -> bool:
    return values.dim() > 1 and values.is_floating_point() and bool((values == values[:1]).all())
