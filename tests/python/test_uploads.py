"""Weights that go to a GPU together must arrive as they would alone."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from warpvet.worker.model.instance import Instance
from warpvet.worker.model.uploads import moved_together

KINDS = st.tuples(st.lists(st.integers(0, 3), max_size=3), st.sampled_from([torch.float32, torch.half]), st.booleans())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(KINDS, max_size=20))
def test_each_copy_is_like_its_tensor_and_has_memory_of_its_own(kinds):
    tensors = [torch.rand(shape).to(dtype).transpose(0, -is_turned) for shape, dtype, is_turned in kinds]
    plain = [torch.rand(2, 3) for _ in range(8)]
    pairs = list(moved_together(tensors + plain, torch.device("cpu")))
    assert set(map(id, plain)) <= {id(one) for one, _ in pairs}
    for one, copy in pairs:
        assert torch.equal(one, copy) and (one.dtype, one.stride()) == (copy.dtype, copy.stride())
        assert copy.untyped_storage().nbytes() == one.nbytes and copy.data_ptr() != one.data_ptr()


@pytest.mark.gpu
def test_a_deep_model_and_the_weights_that_it_is_given_reach_the_gpu():
    def deep():
        return torch.nn.ModuleList([torch.nn.LSTM(4, 4, 3), *(torch.nn.Linear(4, 5) for _ in range(6))])

    own = deep()
    for loaded in (None, deep().state_dict()):
        wanted = {name: one.cpu().clone() for name, one in (loaded or own.state_dict()).items()}
        found = Instance(own, torch.device("cuda", 0), [], loaded).model.state_dict()
        assert all(one.is_cuda and torch.equal(one.cpu(), wanted[name]) for name, one in found.items())
