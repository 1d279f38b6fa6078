"""`warpvet.simulated_gpu`, in the caller's own process."""

import pickle

import pytest
import torch
import triton

import warpvet
from warpvet.testing import pickling
from warpvet.testing.default_device import default_device, with_default_device


def pytorch_as_it_is():
    owners = torch, torch.cuda, torch.Tensor, torch.autocast, torch.cuda.Stream, torch.cuda.CUDAGraph
    return [{name: value for name, value in vars(owner).items() if name != "__slotnames__"} for owner in owners]


@pytest.mark.parametrize(("arch", "major", "name"), [("sm_90a", 9, "NVIDIA H100"), ("sm_100a", 10, "NVIDIA B200")])
def test_what_a_module_asks_as_it_is_imported(arch, major, name):
    with warpvet.simulated_gpu(arch):
        assert torch.cuda.is_available() and torch.cuda.current_device() == 0
        assert torch.cuda.get_device_capability() == (major, 0) and name in torch.cuda.get_device_name()
        active = triton.runtime.driver.active
        assert (active.get_current_target().backend, active.get_current_target().arch) == ("cuda", major * 10)
        assert active.get_active_torch_device() == torch.device("cuda", 0)
        generator = torch.Generator(device="cuda").manual_seed(1)
        assert isinstance(generator, torch.Generator)
        assert torch.randn(3, device="cuda", generator=generator).is_cuda
        assert torch.nn.Linear(2, 2).cuda().weight.is_cuda


def test_pytorch_is_put_back_even_after_an_error():
    with warpvet.simulated_gpu():
        pass  # The first use imports modules, which become attributes of torch.
    before, driver = pytorch_as_it_is(), triton.runtime.driver._active
    with pytest.raises(KeyError), warpvet.simulated_gpu(), warpvet.simulated_gpu("sm_100a"):
        assert pytorch_as_it_is() != before
        raise KeyError
    assert pytorch_as_it_is() == before and triton.runtime.driver._active is driver
    assert not torch.zeros(1).is_cuda and with_default_device({}) == {}


def test_a_stand_in_that_a_module_kept_reaches_a_worker_by_its_name():
    with warpvet.simulated_gpu():
        kept = torch.empty_like, torch.cuda.get_device_capability, triton.runtime.driver
    copied = pickle.loads(pickling.program_of({"callable": kept}, "candidate").code.callable)
    assert copied == (torch.empty_like, torch.cuda.get_device_capability, triton.runtime.driver)


def test_what_a_check_says_comes_before_the_default():
    with default_device("sim", "sm_100a"):
        assert with_default_device({}) == with_default_device({"device": "sim"}) == {"device": "sim", "arch": "sm_100a"}
        assert with_default_device({"device": "cpu"}) == {"device": "cpu"}
    with default_device("cuda:1"):
        assert with_default_device({}) == {"device": "cuda:1"}
        assert with_default_device({"arch": "sm_90a"}) == {"arch": "sm_90a"}


def test_a_device_guard_that_a_module_kept_still_works():
    guard = torch.cuda.device
    with warpvet.simulated_gpu(), guard(torch.device("cuda", 0)):
        assert torch.cuda.current_device() == 0


def test_an_unknown_architecture_is_refused():
    with pytest.raises(warpvet.UsageError, match="sm_90a and sm_100a"), warpvet.simulated_gpu("sm_80"):
        pass


def test_a_checkpoint_loads_onto_the_gpu(tmp_path):
    torch.save(torch.arange(3), tmp_path / "saved.pt")
    with warpvet.simulated_gpu():
        loaded = torch.load(tmp_path / "saved.pt", map_location="cuda:0")
        assert loaded.is_cuda and loaded.tolist() == [0, 1, 2]
