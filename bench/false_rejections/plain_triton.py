"""Turns TorchInductor's output into a kernel's file with plain Triton launches.

The kernels' bodies and the order of their launches stay as they were written. Inductor's runtime, which compiles and
launches them, gives way to `@triton.jit` and the first configuration of its own heuristics.
"""

import ast
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from torch._inductor.codecache import PyCodeCache

from false_rejections.modules import Module

_HEAD = """import math
from math import inf, nan

import torch
import triton
import triton.language as tl
from torch import device, nn
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import libdevice
from torch._inductor.runtime.triton_helpers import math as tl_math

aten = torch.ops.aten
assert_size_stride = torch._C._dynamo.guards.assert_size_stride


def empty_strided_cuda(size, stride, dtype):
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


def reinterpret_tensor(tensor, size, stride, offset):
    return tensor.as_strided(size, stride, tensor.storage_offset() + offset)
"""
# The forward returns its results, then the tensors that it saves, then the sizes. The backward takes the sizes first.
_FUNCTION = """class Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *tensors):
        found = forward_graph([one.detach() for one in tensors])
        ctx.save_for_backward(*[one for one in found[{outputs}:] if isinstance(one, torch.Tensor)])
        ctx.sizes = [one for one in found[{outputs}:] if not isinstance(one, torch.Tensor)]
        return found[:{outputs}]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, *incoming):
        return backward_graph([*ctx.sizes, *ctx.saved_tensors, *[one.contiguous() for one in incoming]])
"""
_MODEL = """class ModelNew(nn.Module):
{constructor}
    def forward(self, {inputs}):
        tensors = [{tensors}]
        L = {{f"t{{at}}": one for at, one in enumerate(tensors)}}
        assert [one.dtype for one in tensors] == [{dtypes}], "it was compiled for other dtypes"
        assert {guards}, "torch.compile would compile again"
        found = {call}
        return found{pick}
"""
_RUNTIME = re.compile(r"torch\.cuda\.set_device\(|stream0 = |assert_alignment\(")
_GRID_AXES = {
    "Grid1D": "x",
    "Grid2D": "xy",
    "Grid2DWithYZOverflow": "xy",
    "Grid3D": "xyz",
    "SplitScanGrid": ["r0_", "x"],
}


class _Kernel:
    def __init__(self, source: str, old_name: str, name: str) -> None:
        self.name = name
        self._tuner = getattr(PyCodeCache.load(source.replace("triton_helpers.set_driver_to_gpu()", "")), old_name)
        types = self._tuner.triton_meta["signature"]
        self._arguments = list(types)
        head, _, rest = source.rpartition("@triton.jit\n")[2].replace(old_name, name).partition("\n")
        # Inductor gives each size a type, and takes none for a constant because it happens to be 1.
        sizes = [one for one, kind in types.items() if kind in ("i32", "i64")]
        for size in sizes:
            head = re.sub(rf"\b{size}\b", f"{size}: tl.int{types[size][1:]}", head)
        helpers = "".join(source.partition("@triton_heuristics.")[0].partition("@triton.jit")[1:])
        self.text = f"{helpers}@triton.jit(do_not_specialize={sizes})\n{head}\n{rest}"

    def launch(self, arguments: Sequence[ast.expr]) -> ast.expr:
        config, kind = self._tuner.configs[0], self._tuner.inductor_meta["grid_type"]
        given = dict(zip(self._arguments, map(ast.unparse, arguments), strict=False))
        blocks = {name: size for name, size in config.kwargs.items() if name in self._arguments}
        axes = _GRID_AXES[kind]
        grid = [f"triton.cdiv({given[f'{axis}numel']}, {blocks.get(f'{axis.upper()}BLOCK', 1)})" for axis in axes]
        if kind == "Grid2DWithYZOverflow":
            layers = f"triton.cdiv({grid[1]}, 65535)"
            grid[1:] = f"triton.cdiv({grid[1]}, {layers})", layers
        options: dict[str, Any] = blocks | {"num_warps": config.num_warps, "num_stages": config.num_stages}
        words = [*given.values(), *(f"{name}={value}" for name, value in options.items())]
        return ast.parse(f"{self.name}[({', '.join(grid)},)]({', '.join(words)})", mode="eval").body


class _WithoutRuntime(ast.NodeTransformer):
    def __init__(self, kernels: dict[str, _Kernel]) -> None:
        self._kernels = kernels

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        return [self.visit(one) for one in node.body if not _RUNTIME.match(ast.unparse(one))]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        owner, _, method = ast.unparse(node.func).partition(".")
        return self._kernels[owner].launch(node.args) if method == "run" else self.generic_visit(node)


def _plain_graph(code: str, role: str) -> str:
    tree: Any = ast.parse(code)
    kernels: dict[str, _Kernel] = {}
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.value).startswith("async_compile.triton("):
            name, source = map(ast.literal_eval, getattr(node.value, "args", ()))
            kernels[name] = _Kernel(textwrap.dedent(source), name, f"{role}_kernel_{len(kernels)}")
    (call,) = (node for node in tree.body if getattr(node, "name", "") == "call")
    call.name = f"{role}_graph"
    host = ast.unparse(_WithoutRuntime(kernels).visit(call))
    if not kernels:
        raise ValueError(f"TorchInductor wrote no Triton kernel for the {role}")
    return "\n\n".join([*(kernel.text for kernel in kernels.values()), host + "\n"])


def kernel_file(module: Module, codes: Sequence[str], guards: str, dtypes: Sequence[object]) -> str:
    """`codes` has the forward's, and perhaps the backward's. Past its guards it refuses, where PyTorch recompiles."""
    outputs = len(getattr(ast.parse(module.steps[-1], mode="eval").body, "elts", [None]))
    model = _MODEL.format(
        constructor=module.constructor,
        inputs=", ".join(module.inputs),
        tensors=", ".join([*module.inputs, *(f"self.{name}" for name in module.weights)]),
        dtypes=", ".join(map(str, dtypes)),
        guards=guards,
        call="Compiled.apply(*tensors)" if module.has_backward else "forward_graph([one.detach() for one in tensors])",
        pick="[0]" if outputs == 1 else "",
    )
    graphs = map(_plain_graph, codes, ["forward", "backward"])
    return "\n\n".join([_HEAD, *graphs, *[_FUNCTION.format(outputs=outputs)] * module.has_backward, model])
