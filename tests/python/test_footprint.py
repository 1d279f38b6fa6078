"""A problem's sizes are tried on the meta device, which must refuse what a real one would."""

import pytest
import torch

from warpvet.worker.reference.footprint import CostCounter


def convolve(batch, rows):
    x, window = torch.empty(batch, 1, rows, 32, device="meta"), torch.empty(1, 1, 5, 7, device="meta")
    with CostCounter():
        return torch.nn.functional.conv2d(x, window)


def test_an_input_may_be_as_small_as_a_convolutions_window_or_an_empty_batch():
    assert convolve(1, 5).shape == (1, 1, 1, 26) and convolve(0, 5).numel() == 0


def test_it_may_be_no_smaller():
    with pytest.raises(RuntimeError, match="window is larger"):
        convolve(1, 4)
