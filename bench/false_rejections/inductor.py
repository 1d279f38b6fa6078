"""Has TorchInductor write a module's forward and backward for an H100. It needs no GPU, and compiles no Triton."""

import contextlib
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from ledger import Record
from torch import Tensor
from torch._functorch.aot_autograd import aot_function
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor import config
from torch._inductor.debug import DebugContext
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import post_grad_passes, view_to_reshape
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves

from false_rejections.modules import Module
from false_rejections.plain_triton import kernel_file
from warpvet import sim

_H100 = types.SimpleNamespace(
    name="NVIDIA H100",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 << 30,
    gcnArchName="",
)
_PROPERTIES = DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32)
_GPU = torch.device("cuda", 0)
_SETTINGS = {"compile_threads": 1, "autotune_local_cache": False, "graph_partition": False}


@contextlib.contextmanager
def _an_h100() -> Iterator[None]:
    with (
        sim.triton_target(),
        config.patch(_SETTINGS),
        # It is for the floats that Dynamo makes symbolic, and fails on a graph that Dynamo has not made.
        mock.patch("torch._functorch._aot_autograd.graph_compile.tensorify_python_scalars"),
        warnings.catch_warnings(action="ignore"),
        mock.patch("torch.cuda.get_device_properties", lambda device=None: _H100),
        mock.patch("torch.cuda.get_device_capability", lambda device=None: (9, 0)),
        mock.patch("torch.utils._triton.triton_hash_with_backend", str),
        mock.patch("torch._inductor.scheduler.has_triton", lambda: True),
        mock.patch.object(DeviceProperties, "create", lambda device: _PROPERTIES),
    ):
        yield


class _Traced(Exception):
    """Ends AOTAutograd's work, once it has made the graphs."""


def _trace(function: Callable[..., Any], examples: list[Tensor]) -> tuple[GraphModule, ...]:
    """The forward's graph, and the backward's if an example requires a gradient."""

    def whole(gm: GraphModule, example_inputs: Any) -> Any:
        raise _Traced(gm)

    def partition(joint: GraphModule, inputs: Any, **options: Any) -> Any:
        raise _Traced(*min_cut_rematerialization_partition(joint, inputs, "inductor", **options))

    try:
        aot_function(function, whole, partition_fn=partition, decompositions=select_decomp_table())(*examples)
    except _Traced as traced:
        return traced.args
    raise AssertionError("AOTAutograd compiled nothing")


def _move_to_gpu(graph: GraphModule) -> None:
    """Autograd cannot run on a GPU that is not there, so graphs are traced on the CPU."""
    for node in graph.graph.nodes:
        if "device" in node.kwargs:
            node.update_kwarg("device", _GPU)
        for value in tree_leaves(node.meta.get("val")):
            if isinstance(value, FakeTensor):
                value.fake_device = _GPU
    graph.recompile()


def _generate(graph: GraphModule, mode: FakeTensorMode, is_inference: bool, is_backward: bool) -> str:
    _move_to_gpu(graph)
    inputs = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
    output: Any = graph.graph.output_node()
    # The backward was traced with these strides for what the forward saves.
    values = [getattr(node, "meta", {}).get("val") for node in output.args[0]]
    output.meta["original_output_strides"] = [one.stride() if isinstance(one, Tensor) else None for one in values]
    output.meta["user_visible_output_idxs"] = [at for at, one in enumerate(values) if isinstance(one, Tensor)]
    with V.set_fake_mode(mode), DebugContext(), torch.no_grad():
        view_to_reshape(graph)
        post_grad_passes(graph, is_inference)
        lowering = GraphLowering(graph, inputs, mode.shape_env, is_inference=is_inference, is_backward=is_backward)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]):
            lowering.run(*inputs)
            return str(lowering.codegen()[0].value)


def compile_module(module: Module) -> Record:
    """The source of a file with a `ModelNew`."""
    torch.set_num_threads(1)
    names: dict[str, Any] = {}
    exec(module.problem, names)
    model, inputs = (
        names["Model"](
            *names["get_init_inputs"](),
        ),
        names["get_inputs"](),
    )
    weights = [getattr(model, name).detach() for name in module.weights]

    def forward(*tensors: Tensor) -> Any:
        own = types.SimpleNamespace(**dict(zip(module.weights, tensors[len(inputs) :], strict=True)))
        return names["Model"].forward(own, *tensors[: len(inputs)])

    shapes = ShapeEnv()
    mode = FakeTensorMode(shape_env=shapes, allow_non_fake_inputs=True)
    given = [one.requires_grad_(module.has_backward and one.is_floating_point()) for one in [*inputs, *weights]]
    examples: list[Any] = [mode.from_tensor(one, static_shapes=not module.is_dynamic) for one in given]
    with _an_h100():
        graphs = _trace(forward, examples)
        codes = [_generate(graph, mode, len(graphs) == 1, graph is not graphs[0]) for graph in graphs]
        guards = shapes.produce_guards_expression(examples, ignore_static=False)
        kernel = kernel_file(module, codes, guards or "True", [one.dtype for one in given])
    return {"name": module.name, "problem": module.problem, "kernel": kernel}
