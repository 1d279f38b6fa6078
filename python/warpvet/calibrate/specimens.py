"""Right kernels, the same with errors of known size, and real faults. All are plain PyTorch, so any device will do."""

import dataclasses

_MODEL = """import torch
import torch.nn.functional as F
{before}
class {name}(torch.nn.Module):
    def forward(self, {arguments}):
        {body}
"""


@dataclasses.dataclass(frozen=True)
class Operator:
    name: str
    sizes: str
    inputs: dict[str, str]
    reference: str
    # In another order than the reference, and in fp32 whatever it is fed, as a good kernel is.
    right: str

    def problem(self) -> str:
        draws = ", ".join(f"torch.rand({shape})" for shape in self.inputs.values())
        model = self._model("Model", f"return {self.reference}")
        return f"{model}{self.sizes}\ndef get_inputs():\n    return [{draws}]\n"

    def kernel(self, expression: str | None = None, error: float = 0, before: str = "") -> str:
        """Every output is too large by the share `error`. `given` is the first input as it came."""
        names = ", ".join(self.inputs)
        widened = ", ".join(f"{name}.float()" for name in self.inputs)
        steps = f"given = {next(iter(self.inputs))}; {names} = {widened}"
        return self._model(
            "ModelNew", f"{steps}; return (({expression or self.right}) * {1 + error!r}).to(given.dtype)", before
        )

    def _model(self, name: str, body: str, before: str = "") -> str:
        return _MODEL.format(name=name, arguments=", ".join(self.inputs), body=body, before=before)


_ROWS = {"x": "rows, cols"}
_MEAN = "x.mean(-1, keepdim=True)"
ROW_SUM = Operator("row sum", "rows, cols = 16, 4096", _ROWS, "x.sum(-1)", "sum(p.sum(-1) for p in x.split(64, -1))")
SOFTMAX = Operator(
    "softmax",
    "rows, cols = 16, 1000",
    _ROWS,
    "x.softmax(-1)",
    "(e := torch.exp2((x - x.amax(-1, keepdim=True).detach()) * 1.4426950408889634)) / e.sum(-1, keepdim=True)",
)
LAYER_NORM = Operator(
    "layer norm",
    "rows, cols = 16, 1024",
    _ROWS,
    "F.layer_norm(x, x.shape[-1:])",
    f"(d := x - {_MEAN}) * torch.rsqrt((d * d).mean(-1, keepdim=True) + 1e-5)",
)
MATMUL = Operator(
    "matmul",
    "m, k, n = 32, 512, 48",
    {"a": "m, k", "b": "k, n"},
    "a @ b",
    "sum(p @ q for p, q in zip(a.split(64, 1), b.split(64, 0)))",
)
OPERATORS = (ROW_SUM, SOFTMAX, LAYER_NORM, MATMUL)
INJECTED = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


@dataclasses.dataclass(frozen=True)
class Fault:
    description: str
    operator: Operator
    expression: str
    before: str = ""

    def kernel(self) -> str:
        return self.operator.kernel(self.expression, before=self.before)


_RUNNING_TOTAL = """
def total(x, dtype):
    kept = torch.zeros_like(x[..., 0], dtype=dtype)
    for piece in x.split(64, -1):
        kept = kept + piece.sum(-1).to(dtype)
    return kept.float()
"""
_SCALE = "torch.rsqrt(x.var(-1, keepdim=True, correction=0) + 1e-5)"

# One for each gate with a tolerance, of the kind that the gate is for.
FAULTS = {
    "CMP-01": Fault(
        "eps outside the square root", LAYER_NORM, f"(x - {_MEAN}) / (x.std(-1, keepdim=True, correction=0) + 1e-5)"
    ),
    "CMP-02": Fault("no gradient through the variance", LAYER_NORM, f"(x - {_MEAN}) * {_SCALE}.detach()"),
    "CMP-03": Fault(
        "padded lanes in the sum", SOFTMAX, "F.pad(x, (0, -x.shape[-1] % 8)).softmax(-1)[..., : x.shape[-1]]"
    ),
    "LAY-01": Fault("strides ignored", ROW_SUM, "given.as_strided(x.shape, (x.shape[1], 1)).float().sum(-1)"),
    "ORD-01": Fault("a total in fixed point", ROW_SUM, "((x * 2**10).floor() / 2**10).sum(-1)"),
    "ORD-03": Fault(
        "a one-pass variance",
        LAYER_NORM,
        f"(x - {_MEAN}) * torch.rsqrt(((x * x).mean(-1, keepdim=True) - {_MEAN} ** 2).abs() + 1e-5)",
    ),
    "PRC-01": Fault(
        "products added in the half type",
        MATMUL,
        "sum((p * q).to(given.dtype) for p, q in zip(a.split(1, 1), b.split(1, 0)))",
    ),
    "PRC-02": Fault("an fp16 total", ROW_SUM, "total(x, given.dtype)", _RUNNING_TOTAL),
}
