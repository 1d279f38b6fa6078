"""Shows the simulated GPU to compilers that trace with PyTorch's fake tensors: Dynamo, Inductor and Helion."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor

from warpvet.worker.devices.dynamo import without_cuda_graphs
from warpvet.worker.devices.simulated.fake_streams import GPU
from warpvet.worker.devices.simulated.patches import PLACES
from warpvet.worker.devices.torch_internals import tree_leaves
from warpvet.worker.hooks import Hooks
from warpvet.worker.source_lines import GENERATED

_CPU = torch.device("cpu")
_QUERIES = "get_device_properties get_device_capability get_device_name current_device is_bf16_supported".split()
_ASKED = ("torch.cuda:", "torch.accelerator:")
_WHERE = {"device": GPU, "is_cuda": True, "is_cpu": False}
_INTERFACE = "torch._dynamo.device_interface:CudaInterface"


def _as_the_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """The fake GPU goes by the caller's module, so this calls from one that is no library."""
    call = types.FunctionType(_call.__code__, {"__name__": "warpvet_kernel"})
    return functools.partial(call, function)


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


@contextlib.contextmanager
def fake_tensors_on_gpu() -> Iterator[None]:
    """PyTorch makes and moves tensors as it really does, which for a fake one needs no GPU, and can describe ours."""
    with contextlib.ExitStack() as stack:
        for stand_in, place in list(PLACES.items()):
            module, _, name = place.partition(":")
            if module == "torch.cuda" and name in _QUERIES:
                real = _as_the_kernel(stand_in)
            elif name.startswith("Tensor.") and module == "torch":
                real = getattr(torch._C.TensorBase, name.removeprefix("Tensor."), stand_in)
            elif module == "torch":
                real = getattr(torch._C._VariableFunctions, name, stand_in)
            else:
                continue
            if real is not stand_in:
                stack.enter_context(mock.patch(place.replace(":", "."), real))
        yield


def moved_to_gpu(tensor: FakeTensor) -> FakeTensor:
    tensor.fake_device = GPU
    return tensor


def show_gpu_to_dynamo(hooks: Hooks) -> None:
    """It traces on the CPU, where autograd can run, and the code that it traces is told of the GPU."""
    variables = "torch._dynamo.variables"
    # PyTorch 2.11 has the first name, and 2.16 the second.
    getter = "var_getattr" if hasattr(torch._dynamo.variables.TensorVariable, "var_getattr") else "tp_getattro_impl"
    hooks.wrap(f"{variables}.tensor:TensorVariable.{getter}", _attribute_on_gpu)
    hooks.wrap(f"{variables}.torch:TorchInGraphFunctionVariable.call_function", _answer_for_gpu)
    for stand_in, place in PLACES.items():
        if place.startswith(("torch:", *_ASKED)) and "." not in place.partition(":")[2]:
            torch.compiler.allow_in_graph(stand_in)
    properties = _as_the_kernel(torch.cuda.get_device_properties)
    torch._dynamo.utils.common_constant_types.add(type(properties(0)))
    answers = {
        "is_available": lambda: True,
        "get_device_properties": properties,
        "Worker.get_device_properties": lambda device=None: properties(0),
        "get_compute_capability": lambda device=None: 10 * properties(0).major,
        "is_bf16_supported": lambda including_emulation=True: True,
        **dict.fromkeys(("current_device", "exchange_device", "maybe_exchange_device"), lambda device=0: 0),
        **dict.fromkeys(("set_device", "synchronize"), _nothing),
        "get_raw_stream": _raw_stream,
    }
    for name, answer in answers.items():
        hooks.set(f"{_INTERFACE}.{name}", answer)
    torch.utils._triton.has_triton.cache_clear()


def _attribute_on_gpu(real: Callable[..., Any], tensor: Any, tracer: Any, name: str) -> Any:
    if name in _WHERE and tensor.device == _CPU:
        return torch._dynamo.variables.ConstantVariable.create(_WHERE[name])
    return real(tensor, tracer, name)


def _answer_for_gpu(real: Callable[..., Any], function: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
    is_query = isinstance(function.value, types.FunctionType) and PLACES.get(function.value, "").startswith(_ASKED)
    if is_query and all(one.is_python_constant() for one in [*args, *kwargs.values()]):
        named = {name: one.as_python_constant() for name, one in kwargs.items()}
        answer = _as_the_kernel(function.value)(*(one.as_python_constant() for one in args), **named)
        if isinstance(answer, contextlib.nullcontext):
            return torch._dynamo.variables.ctx_manager.NullContextVariable()
        if torch._dynamo.variables.ConstantVariable.is_literal(answer):
            return torch._dynamo.variables.ConstantVariable.create(answer)
    return real(function, tracer, args, kwargs)


def _raw_stream(device: int = 0) -> int:
    return int(_as_the_kernel(torch.cuda.current_stream)().cuda_stream)


def run_inductors_output(hooks: Hooks) -> None:
    """Stands in for what that code calls, whether torch.compile has just written it or the kernel's file holds it."""
    hooks.set("torch._C:_cuda_getCurrentRawStream", _raw_stream)
    hooks.set(
        "torch._C:_dynamo.guards._empty_strided_cuda",
        lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device=GPU),
    )
    # Generated modules are named after this one. Under PyTorch's name they would not be told of the GPU.
    hooks.set("torch._inductor.runtime.compile_tasks:__name__", GENERATED[1])
    hooks.set("torch.cuda:_DeviceGuard", contextlib.nullcontext)
    hooks.set("torch._inductor.runtime.triton_helpers:set_driver_to_gpu", _nothing)


def compile_for_gpu(hooks: Hooks) -> None:
    """Inductor then writes Triton, where for the CPU's tensors it would write C++."""
    hooks.wrap("torch._inductor.compile_fx:fx_codegen_and_compile", _generate_for_gpu)
    hooks.set("torch._inductor.graph:GraphLowering.constant_name", lambda graph, name, copied_to: name)


def _generate_for_gpu(generate: Callable[..., Any], graph: Any, inputs: Any, *args: Any, **options: Any) -> Any:
    graphs = [one for one in graph.modules() if isinstance(one, torch.fx.GraphModule)]
    values = tree_leaves([inputs, [node.meta.get("val") for one in graphs for node in one.graph.nodes]])
    moved = [one for one in values if isinstance(one, FakeTensor) and one.fake_device == _CPU]
    try:
        for tensor in moved:
            moved_to_gpu(tensor)
        for one in graphs:
            _move_nodes(one)
        with fake_tensors_on_gpu():
            return without_cuda_graphs(generate, graph, inputs, *args, **options)
    finally:
        # Dynamo's guards, and the backward's graph, share these.
        for tensor in moved:
            tensor.fake_device = _CPU


def _move_nodes(module: torch.fx.GraphModule) -> None:
    def moved(value: Any) -> Any:
        return GPU if isinstance(value, torch.device) and value == _CPU else value

    for node in list(module.graph.nodes):
        node.args, node.kwargs = tuple(map(moved, node.args)), {key: moved(one) for key, one in node.kwargs.items()}
        if node.target is torch.ops.aten.lift_fresh_copy.default:
            # A constant is a real tensor, so it stays on the CPU, and is copied.
            with module.graph.inserting_after(node):
                copy = module.graph.call_function(torch.ops.prims.device_put.default, (node, GPU))
            copy.meta = dict(node.meta)
            node.replace_all_uses_with(copy, lambda user, copy=copy: user is not copy)
    module.recompile()
