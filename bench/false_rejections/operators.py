"""How one operator of a library becomes a problem and a kernel."""

import dataclasses
import re
from typing import Any

from verdicts import Pair

SIZES = {"batch": 3, "channels": 4, "rows": 12, "cols": 200, "inner": 48, "picks": 7, "height": 10, "width": 14}
MATRIX = "torch.randn(rows, cols)"
VECTOR = "torch.randn(cols)"
IMAGES = "torch.randn(batch, channels, height, width)"
LABELS = "torch.randint(0, cols, (rows,))"
MASK = "torch.rand(rows, cols) < 0.3"

_IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
_FORWARD = "\n\nclass {name}(nn.Module):\n    def forward(self, {arguments}):\n        {body}\n"
# What the references may use. Norms and losses work in fp32 when they are given a half type, as kernels do.
_HELPERS = {
    "wide": "def wide(x):\n    return x.to(torch.promote_types(x.dtype, torch.float32))\n",
    "rms": "def rms(x, eps=1e-6):\n    return F.rms_norm(x, x.shape[-1:], eps=eps)\n",
    "turn": (
        "def turn(x, cos, sin):\n    left, right = x.chunk(2, -1)\n"
        "    return x * cos + torch.cat([-right, left], -1) * sin\n"
    ),
}


@dataclasses.dataclass(frozen=True)
class Operator:
    """`call` and `reference` are expressions, after any statements and their semicolons."""

    name: str
    call: str
    reference: str
    inputs: dict[str, str] = dataclasses.field(default_factory=lambda: {"x": MATRIX})
    contract: dict[str, Any] = dataclasses.field(default_factory=dict)

    def _model(self, name: str, code: str) -> str:
        *statements, result = code.split("; ")
        body = "\n        ".join([*statements, f"return {result}"])
        return _FORWARD.format(name=name, arguments=", ".join(self.inputs), body=body)

    def pair(self, library: str, imports: str) -> Pair:
        draws = ", ".join(self.inputs.values())
        problem = [
            _IMPORTS,
            *(f"\n\n{code}" for name, code in _HELPERS.items() if re.search(rf"\b{name}\(", self.reference)),
            self._model("Model", self.reference) + "\n\n",
            *(f"{name} = {size}\n" for name, size in SIZES.items() if name in draws),
            f"\n\ndef get_inputs():\n    return [{draws}]\n",
        ]
        kernel = f"{_IMPORTS}{imports}\n{self._model('ModelNew', self.call)}"
        return Pair(f"{library}/{self.name}", "".join(problem), kernel, self.contract)
