"""The selective scan's backward, with its gradients as outputs. The kernel is in scan_gradients.py."""

from autograd import with_gradients
from scan import scan
from scan_gradients import gradients_of_scan
from torch import nn


class ModelNew(nn.Module):
    def forward(self, *inputs):
        return with_gradients(scan, gradients_of_scan, inputs[:-1], inputs[-1])
