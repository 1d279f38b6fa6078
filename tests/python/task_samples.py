"""A small task of each benchmark, in its own form. All compute y = x * weight + shift over rows."""

import json

import safetensors.torch
import torch

GPU_MODE = {
    "utils.py": "def make_match_reference(reference, **limits):\n    return reference\n",
    "scale/task.py": "input_t = output_t = tuple\n",
    "scale/task.yml": """\
files:
  - {"name": "submission.py", "source": "@SUBMISSION@"}
  - {"name": "task.py", "source": "task.py"}
  - {"name": "utils.py", "source": "../utils.py"}
  - {"name": "reference.py", "source": "reference.py"}
lang: "py"
tests:
  - {"rows": 3, "width": 32, "seed": 11}
  - {"rows": 8, "width": 48, "seed": 12}
benchmarks:
  - {"rows": 20, "width": 96, "seed": 13}
""",
    "scale/reference.py": """\
import torch
from task import input_t, output_t
from utils import make_match_reference

def generate_input(rows: int, width: int, seed: int) -> input_t:
    source = torch.Generator(device="cuda")
    source.manual_seed(seed)
    x = torch.empty(rows, width, device="cuda").normal_(generator=source)
    weight = torch.randint(-9, 9, (width,), generator=source, device="cuda").to("cuda", torch.float32)
    torch.nn.Linear(1, 1).to("cuda")
    y = torch.empty(rows, width, device="cuda")
    return x, weight, y

def ref_kernel(data: input_t) -> output_t:
    x, weight, y = data
    y[...] = x * weight + 0.5
    return y

check_implementation = make_match_reference(ref_kernel)
""",
}


def submission(result="x * weight + 0.5"):
    return f"""\
from __future__ import annotations
from task import input_t, output_t

def custom_kernel(data: input_t) -> output_t:
    x, weight, y = data
    y[...] = {result}
    return y
"""


DEFINITION = {
    "name": "scale_w48",
    "axes": {
        "rows": {"type": "var"},
        "width": {"type": "const", "value": 48},
        "count": {"type": "expr", "expression": "rows * width"},
    },
    "constraints": ["rows > 1"],
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
        "weight": {"shape": ["width"], "dtype": "float8_e4m3fn"},
        "shift": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["count"], "dtype": "float32"}},
    "reference": "def run(x, weight, shift):\n    return (x.float() * weight.float() + shift).flatten()\n",
}
ORIGINS = {"x": {"type": "random"}, "weight": {"type": "random"}, "shift": {"type": "scalar", "value": 0.5}}
WORKLOADS = [{"uuid": f"case-{rows}", "axes": {"rows": rows}, "inputs": ORIGINS} for rows in (4, 20)]


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def solution(result="x.float() * widen(weight) + shift", **spec):
    main = f"from .helper import widen\n\ndef go(x, weight, shift, y):\n    y[:] = ({result}).flatten()\n"
    return {
        "definition": "scale_w48",
        "spec": {"languages": ["pytorch"], "entry_point": "main.py::go"} | spec,
        "sources": [
            {"path": "main.py", "content": main},
            {"path": "helper.py", "content": "def widen(tensor):\n    return tensor.float()\n"},
        ],
    }


SOL_EXECBENCH = {"scale/definition.json": json.dumps(DEFINITION), "scale/workload.jsonl": lines(WORKLOADS)}
FLASHINFER = {
    "definitions/scale/scale_w48.json": json.dumps(DEFINITION),
    "workloads/scale/scale_w48.jsonl": lines({"definition": "scale_w48", "workload": one} for one in WORKLOADS),
}

_PICKS = {"type": "safetensors", "path": "./blob/picks.safetensors", "tensor_key": "picks"}
STORED_INDICES = {
    "definitions/pick.json": json.dumps(
        {
            "name": "pick",
            "axes": {"rows": {"type": "var"}, "count": {"type": "var"}},
            "constraints": ["picks.max().item() < rows"],
            "inputs": {"x": {"shape": ["rows"], "dtype": "float32"}, "picks": {"shape": ["count"], "dtype": "int32"}},
            "outputs": {"y": {"shape": ["count"], "dtype": "float32"}},
            "reference": "def run(x, picks):\n    return x[picks.long()] * 2\n",
        }
    ),
    "workloads/pick.jsonl": lines([{"workload": {"axes": {"rows": 9, "count": 3}, "inputs": {"picks": _PICKS}}}]),
    "blob/picks.safetensors": safetensors.torch.save({"picks": torch.tensor([8, 0, 5], dtype=torch.int32)}),
}

_FUNCTIONAL = """\
import torch

def forward_fn(x, weight):
    return x * weight + 0.5

class Model(torch.nn.Module):
    def __init__(self, width: int = 8, spread: str = "narrow"):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(width) * {"narrow": 1, "wide": 4}[spread])

    def forward(self, x, fn=forward_fn):
        return fn(x, self.weight)

def get_inputs(rows: int = 2, width: int = 8):
    return [torch.randn(rows, width)]
"""
_AUTOGRAD = """
class AutogradFunction(torch.autograd.Function):
    backward_fn = None

    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return forward_fn(x, weight)

    @staticmethod
    def backward(ctx, incoming):
        return AutogradFunction.backward_fn(incoming, *ctx.saved_tensors)
"""
CONFIGS = {
    "single_input_configs": [{"rows": 20}],
    "single_init_configs": [{"spread": "wide"}],
    "single_shared_configs": [{"width": 48}],
    "multi_input_configs": [{"rows": 3}, {"rows": 20}],
    "multi_init_configs": [{"spread": "wide"}, {"spread": "narrow"}],
    "multi_shared_configs": [{"width": 48}],
}
SAKANA = {
    "scale/func_forward.py": _FUNCTIONAL,
    "scale/func_backward.py": _FUNCTIONAL + _AUTOGRAD,
    "scale/config_forward.json": json.dumps(CONFIGS),
    "scale/config_backward.json": json.dumps(CONFIGS),
}
CUDA = """\
#include <torch/extension.h>
// It's a \\ and ''' in a comment.
__global__ void scale(const float* x, const float* weight, float* y, int64_t count, int64_t width) {
  const int64_t i = blockIdx.x * int64_t{128} + threadIdx.x;
  if (i < count) y[i] = x[i] * weight[i % width] + 0.5f;
}

torch::Tensor forward(torch::Tensor x, torch::Tensor weight) {
  auto y = torch::empty_like(x);
  scale<<<(x.numel() + 127) / 128, 128>>>(x.data_ptr<float>(), weight.data_ptr<float>(), y.data_ptr<float>(),
                                          x.numel(), x.size(1));
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("forward", &forward); }
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
