"""The block's backward, with its gradients as outputs. The kernels are in block_gradients.py."""

from autograd import with_gradients
from block import block
from block_gradients import gradients_of_block
from torch import nn


class ModelNew(nn.Module):
    def forward(self, *inputs):
        return with_gradients(block, gradients_of_block, inputs[:-1], inputs[-1])
