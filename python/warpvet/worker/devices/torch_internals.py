"""The private parts of PyTorch that the verifier uses on every device. Each device lists those that only it needs.

If an import here fails, the fork server cannot start, and the report names what is missing.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import torch._dynamo  # Dispatch modes import it on first use, so the fork server does it for every worker.
from torch._decomp import decomposition_table
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode
from torch.utils._python_dispatch import _disable_current_modes as without_dispatch_modes
from torch.utils._pytree import register_pytree_node, tree_leaves, tree_map, tree_map_only

__all__ = [
    "OpOverload",
    "TorchDispatchMode",
    "decomposition_table",
    "register_pytree_node",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "without_dispatch_modes",
]

HOOKS = """
    torch._C:_set_deterministic_algorithms torch._C:_set_deterministic_fill_uninitialized_memory
    torch._C:_set_cudnn_benchmark torch._C:_set_cudnn_enabled torch._C:_set_mkldnn_enabled
    torch._C:DispatchKey torch._C:DispatchKeySet torch._C:_dispatch_has_computed_kernel_for_dispatch_key
    torch:ops.aten.add.Tensor._opname torch:ops.aten.add.Tensor._schema.is_mutable torch.autograd:_profiler_enabled
    torch:Tensor._version torch.library:_impls torch._C:_current_graph_task_id torch._C:_storage_Use_Count
    torch._C:_len_torch_dispatch_stack
"""


def set_deterministic(deterministic: bool) -> None:
    """The public switch would import the compiler, and would fill every new tensor."""
    torch.backends.cudnn.deterministic = deterministic
    torch._C._set_deterministic_algorithms(deterministic, warn_only=deterministic)
    torch._C._set_deterministic_fill_uninitialized_memory(False)


def stop_cudnn_benchmarking() -> None:
    torch._C._set_cudnn_benchmark(False)


@contextlib.contextmanager
def without_fused_rnns() -> Iterator[None]:
    switches = torch._C._set_cudnn_enabled, torch._C._set_mkldnn_enabled
    for switch in switches:
        switch(False)
    try:
        yield
    finally:
        for switch in switches:
            switch(True)


@contextlib.contextmanager
def in_this_thread(mode: TorchDispatchMode) -> Iterator[None]:
    """Entering a mode would also set flags that all threads share."""
    _push_mode(mode)
    try:
        yield
    finally:
        _pop_mode()


def has_dispatch_mode() -> bool:
    return torch._C._len_torch_dispatch_stack() > 0


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_profiling() -> bool:
    return torch.autograd._profiler_enabled()


def operation_name(operation: OpOverload) -> str:
    return operation._opname


def is_in_place(operation: OpOverload) -> bool:
    return operation._schema.is_mutable


def arguments_by_name(operation: OpOverload, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {one.name: value for one, value in zip(operation._schema.arguments, args, strict=False)} | kwargs


def count_writes(tensor: Any) -> int:
    """It goes up with each operation in place, whether or not that changes a value."""
    return tensor._version if isinstance(tensor, torch.Tensor) else 0


def count_tensors_on(storage: torch.UntypedStorage) -> int:
    """Python's object for the storage holds it once, however many names it has."""
    return torch._C._storage_Use_Count(storage._cdata) - 1


def has_backend_kernel(operation: OpOverload, on_gpu: bool) -> bool:
    return torch._C._dispatch_has_computed_kernel_for_dispatch_key(operation.name(), "CUDA" if on_gpu else "CPU")


def has_python_cuda_kernel(operation: OpOverload) -> bool:
    return f"{operation.name().replace('::', '/')}/CUDA" in torch.library._impls


def needs_cuda(called: object) -> bool:
    """Whether this is an operator that has a kernel for CUDA, and none for the CPU."""
    if isinstance(called, OpOverloadPacket):
        return any(needs_cuda(getattr(called, overload)) for overload in called.overloads())
    return isinstance(called, OpOverload) and has_backend_kernel(called, True) and not has_backend_kernel(called, False)


def run_backend_kernel(operation: OpOverload, on_gpu: bool, args: Any, kwargs: Any) -> Any:
    backend = torch._C.DispatchKey.CUDA if on_gpu else torch._C.DispatchKey.CPU
    return operation.redispatch(torch._C.DispatchKeySet(backend), *args, **kwargs)
