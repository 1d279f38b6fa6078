"""PyTorch's scaled fp8 product in plain operations, so that it runs on a CPU, in fp64 and in other orders."""

import math
from typing import Any

import torch

from warpvet.worker.devices.scaled_mm import library_scaled_mm
from warpvet.worker.narrow_floats import PACKED, is_narrow, saturated, unpacked


def plain_scaled_mm(
    input: torch.Tensor,
    mat2: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None = None,
    scale_result: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
    **others: Any,
) -> torch.Tensor:
    if scale_result is not None or others:
        return library_scaled_mm(input, mat2, scale_a, scale_b, bias, scale_result, out_dtype, use_fast_accum, **others)
    # A kernel may count on what the library demands.
    if input.size(1) % 16 or mat2.size(1) % 16 or input.stride(1) != 1 or mat2.stride(0) != 1:
        raise RuntimeError("_scaled_mm takes a row-major and a column-major matrix, with K and N in multiples of 16")
    product = _scaled(input, scale_a) @ _scaled(mat2.T, scale_b if is_narrow(scale_b.dtype) else scale_b.t()).T
    return saturated(product if bias is None else product + bias, out_dtype or input.dtype)


def _scaled(matrix: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Both have the summed axis last. There is one scale for the whole matrix, for a row, or for a block."""
    values = unpacked(matrix)
    rows, length = values.shape
    if is_narrow(scales.dtype):
        block = 16 if matrix.dtype == PACKED and scales.dtype == torch.float8_e4m3fn else 32
        return (
            values * _untiled(scales.float(), rows, math.ceil(length / block)).repeat_interleave(block, 1)[:, :length]
        )
    for axis in range(2) if scales.dim() == 2 else ():
        if scales.size(axis) not in (1, values.size(axis)):
            scales = scales.repeat_interleave(128, axis).narrow(axis, 0, values.size(axis))
    return values * scales


def _untiled(scales: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """cuBLAS takes narrow scales in tiles of 128 by 4, in which rows that are 32 apart stand side by side."""
    tiles = scales.reshape(math.ceil(rows / 128), math.ceil(columns / 4), 32, 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten(0, 2).flatten(1)[:rows, :columns]
