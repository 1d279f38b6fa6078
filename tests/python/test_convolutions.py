"""Transposed convolutions: their sizes, and where cuDNN may choose an algorithm that drifts."""

import pytest
import torch
from support import model, problem

import warpvet
from warpvet import _native
from warpvet.worker.devices.torch_internals import set_deterministic
from warpvet.worker.model.convolutions import quick_convolutions
from warpvet.worker.model.operations import OperationMode, name_of


@pytest.mark.parametrize(("shorter", "is_rerun", "is_free"), [(0, False, True), (1, False, False), (0, True, False)])
def test_only_a_large_transposed_convolution_whose_bytes_are_not_compared_may_drift(
    shorter, is_rerun, is_free, request
):
    request.addfinalizer(lambda: set_deterministic(False))
    set_deterministic(True)
    x, weight, free = torch.empty(1, 1, _native.LARGE_TENSOR - shorter, device="meta"), torch.empty(1, 1, 1), []

    class Watch(OperationMode):
        def run(self, operation, args, kwargs):
            if name_of(operation) == "convolution":
                free.append(not (torch.backends.cudnn.deterministic or torch.are_deterministic_algorithms_enabled()))
            return operation(*args, **kwargs)

    with Watch(), quick_convolutions([x], is_rerun):
        torch.conv1d(torch.conv_transpose1d(x, weight.to("meta")), weight.to("meta"))
    assert free == [is_free, False]


def test_channels_that_the_model_fixes_are_not_varied():
    init = "self.up = torch.nn.ConvTranspose1d(64, 2, 1)"
    reference = problem("self.up(x)", init=init, sizes="", inputs="torch.rand(64, 64, 64)")
    report = warpvet.check(reference, model("self.up(x)", init), device="cpu", gates="CMP-01,CMP-03")
    assert report.verdict == "pass" and report.gates["CMP-03"]["probes"] > 8, str(report)


@pytest.mark.gpu
def test_pytorchs_drift_in_a_large_transposed_convolution_is_not_laid_to_the_kernel():
    init = "self.up = torch.nn.ConvTranspose3d(16, 32, 3, stride=2, padding=1)"
    reference = problem("self.up(x)", init=init, sizes="batch = 16", inputs="torch.rand(batch, 16, 16, 32, 32)")
    fixed = model("assert len(x) == 16\nreturn self.up(x)", init)
    report = warpvet.check(reference, fixed, device="cuda", gates="CMP-01,ORD-02,MEM-02", level="stated")
    assert report.verdict == "pass" and report.gates["ORD-02"]["probes"] > 0, str(report)
