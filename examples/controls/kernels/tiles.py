"""What the Triton controls share. They are written to be plainly right, and not to be fast.

A program is one warp. It holds a tile of a state, 16 channels by 16 entries, in fp32, and walks the tokens. A sum that
crosses tiles leaves one fp32 part for each, which PyTorch adds, so there are no atomics.
"""

import inspect

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

TILE = tl.constexpr(16)


def kernel(function):
    """Compiled once for each dtype, whatever the sizes."""
    return triton.jit(function, do_not_specialize=list(inspect.signature(function).parameters))


def tiles(size):
    # An empty axis has one too, since the other terms of the result are still due.
    return max(1, triton.cdiv(size, TILE.value))


def parts(like, *shape):
    return torch.empty(shape, dtype=torch.float32, device=like.device)


def dense(tensors, shapes):
    """The tensors, contiguous. It raises unless they have these shapes."""
    for tensor, shape in zip(tensors, shapes, strict=True):
        if tensor.shape != shape:
            raise ValueError(f"an input must have shape {list(shape)}, and has {list(tensor.shape)}")
    return [tensor.contiguous() for tensor in tensors]


@triton.jit
def tile(axis: tl.constexpr, size):
    """This program's indices along an axis of the grid, and which of them exist."""
    at = tl.program_id(axis).to(tl.int64) * TILE + tl.arange(0, TILE)
    return at, at < size


@triton.jit
def load(pointer, mask):
    return tl.load(pointer, mask, 0.0).to(tl.float32)


@triton.jit
def total(terms, mask, axis: tl.constexpr):
    """It masks by selecting, since padding that has met an infinity is NaN."""
    return tl.sum(tl.where(mask, terms, 0.0), axis)


@triton.jit
def softplus(x):
    return tl.where(x < 0, 0.0, x) + libdevice.log1p(libdevice.exp(-tl.abs(x)))


@triton.jit
def sigmoid(x):
    small = libdevice.exp(-tl.abs(x))
    return tl.where(x < 0, small, 1.0) / (1 + small)
