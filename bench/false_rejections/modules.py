"""Seeded PyTorch modules for TorchInductor to compile. Each is a short chain of the operators that models use."""

import dataclasses
import random
import re

# Each step is an expression in `h`, which has the shape [batch, rows, cols] until a step of _RESHAPING.
_SOURCES = [
    *["x"] * 8,
    "F.embedding(ids, table)",
    "table[ids]",
    "F.embedding(ids, table) + x",
    "x.gather(2, picks)",
    "x.masked_fill(mask, 0.0)",
    "torch.where(mask, x, y)",
]
_UNARY = [
    *(
        f"F.{name}(h)"
        for name in "relu gelu silu mish elu selu softplus softsign hardtanh hardswish hardsigmoid".split()
    ),
    *(f"h.{name}()" for name in "sigmoid tanh abs square sin cos erf atan asinh neg".split()),
    'F.gelu(h, approximate="tanh")',
    "F.leaky_relu(h, 0.2)",
    "F.logsigmoid(h)",
    "F.relu(h).square()",
    "h.clamp(-0.5, 1.5)",
    "h * (1.702 * h).sigmoid()",
    "30 * (h / 30).tanh()",
    "(h.square() + 1).rsqrt()",
    "h.abs().log1p()",
    "(-h.square()).exp()",
    "h * 0.3 + 0.7",
]
_BINARY = [
    *("h + y", "h * y", "h - y", "h * y.sigmoid()", "F.silu(h) * y", "h / (1 + y.abs())"),
    *("torch.maximum(h, y)", "torch.minimum(h, y)", "torch.lerp(h, y, 0.3)", "torch.addcmul(h, y, y, value=0.5)"),
    *("h * self.weight", "h + self.bias", "h * self.weight + self.bias", "h * y.mean(2, keepdim=True)"),
]
_ACROSS = [
    *("h.softmax(2)", "h.softmax(1)", "h.log_softmax(2)", "h.cumsum(2)", "h.cumsum(1)", "F.normalize(h, dim=2)"),
    "F.layer_norm(h, h.shape[2:], self.weight, self.bias)",
    "F.layer_norm(h, h.shape[1:])",
    "h * (h.square().mean(2, keepdim=True) + 1e-6).rsqrt() * self.weight",
    "h - h.mean(1, keepdim=True)",
    "h - h.amax(2, keepdim=True)",
    "h * h.mean(2, keepdim=True).sigmoid()",
    "h.masked_fill(mask, -1e4).softmax(2)",
    "F.batch_norm(h, None, None, training=True)",
    *("h.flip(2)", "h.roll(1, 1)", "h.tril()", "h.triu(1)"),
]
_RESHAPING = [
    *("h.transpose(1, 2).contiguous()", "h.permute(2, 0, 1).contiguous()", "h.flatten(1)", "h.repeat(1, 2, 1)"),
    *("torch.cat([h, y], 2)", "torch.cat([h, y], 1)", "torch.stack([h, y], 3)", "h[:, 1:] - h[:, :-1]", "h[:, :, ::2]"),
    *("F.pad(h, (1, 2))", 'F.pad(h, (1, 1), mode="reflect")', 'F.pad(h, (2, 0), mode="replicate")'),
    *("F.avg_pool1d(h, 2)", "F.avg_pool2d(h, 3, 1, 1)", "F.max_pool1d(h, 2)", "F.max_pool2d(h, 3, 2, 1)"),
    "h.repeat_interleave(2, 2)",
]
_ENDINGS = [
    *["h"] * 8,
    *("h.sum(-1)", "h.sum(0)", "h.mean(1)", "h.mean()", "h.amax(-1)", "h.amin(1)", "h.var(-1)", "h.std(1)"),
    *("h.logsumexp(-1)", "torch.linalg.vector_norm(h, dim=-1)", "h.argmax(-1)", "h, h.sum(-1)", "h.square().sum()"),
]
_LOSSES = [
    "F.cross_entropy(h.flatten(0, 1), labels.flatten())",
    'F.cross_entropy(h.flatten(0, 1), labels.flatten(), reduction="none", label_smoothing=0.1)',
    "F.mse_loss(h, y)",
    "F.smooth_l1_loss(h, y)",
    "F.binary_cross_entropy_with_logits(h, y.sigmoid())",
    "F.cosine_similarity(h, y, dim=2)",
]
# Each input's dimensions, and how it is drawn.
_INPUTS = {
    "x": ("batch, rows, cols", "torch.randn({shape}, dtype={dtype})"),
    "y": ("batch, rows, cols", "torch.randn({shape}, dtype={dtype})"),
    "table": ("entries, cols", "torch.randn({shape}, dtype={dtype})"),
    "ids": ("batch, rows", "torch.randint(0, entries, ({shape}))"),
    "picks": ("batch, rows, cols", "torch.randint(0, cols, ({shape}))"),
    "labels": ("batch, rows", "torch.randint(0, cols, ({shape}))"),
    "mask": ("batch, rows, cols", "torch.rand({shape}) < 0.3"),
}


@dataclasses.dataclass(frozen=True)
class Module:
    name: str
    steps: list[str]
    sizes: dict[str, int]
    dtype: str
    is_dynamic: bool
    has_backward: bool

    def __str__(self) -> str:
        return self.name

    def _uses(self, name: str) -> bool:
        return any(re.search(rf"\b{name}\b", step) for step in self.steps)

    @property
    def inputs(self) -> list[str]:
        return list(filter(self._uses, _INPUTS))

    @property
    def weights(self) -> list[str]:
        return list(filter(self._uses, ["weight", "bias"]))

    @property
    def dimensions(self) -> list[str]:
        return [name for name in self.sizes if any(name in _INPUTS[one][0] for one in self.inputs)]

    @property
    def constructor(self) -> str:
        made = [f"self.{name} = nn.Parameter(torch.randn(cols, dtype=torch.{self.dtype}))" for name in self.weights]
        return "\n        ".join(["    def __init__(self, cols):", "super().__init__()", *made]) if made else ""

    @property
    def problem(self) -> str:
        draws = [_INPUTS[name][1].format(shape=_INPUTS[name][0], dtype=f"torch.{self.dtype}") for name in self.inputs]
        lines = [
            "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n\nclass Model(nn.Module):",
            self.constructor,
            f"    def forward(self, {', '.join(self.inputs)}):",
            *(f"        h = {step}" for step in self.steps[:-1]),
            f"        return {self.steps[-1]}\n\n",
            *(f"{name} = {self.sizes[name]}" for name in self.dimensions),
            f"\n\ndef get_inputs():\n    return [{', '.join(draws)}]",
            f"\n\ndef get_init_inputs():\n    return [{'cols' if self.weights else ''}]\n",
        ]
        return "\n".join(filter(None, lines))


def draw_module(number: int) -> Module:
    draw = random.Random(f"module {number}")
    pools = draw.choices([_UNARY, _BINARY, _ACROSS], k=draw.randint(1, 2))
    steps = [draw.choice(pool) for pool in [_SOURCES, *pools]]
    if draw.random() < 0.15:
        steps.append(draw.choice(_LOSSES))
    else:
        reshaping = [draw.choice(_RESHAPING)] if draw.random() < 0.35 else []
        # A last function keeps the sum of a softmax, say, from being a constant.
        steps += [*reshaping, draw.choice(_UNARY), draw.choice(_ENDINGS)]
    sizes = {
        "batch": draw.choice([2, 3, 4]),
        "rows": draw.choice([5, 8, 12, 17]),
        "cols": draw.choice([24, 33, 64, 100, 256, 1100]),
        "entries": draw.choice([19, 50]),
    }
    dtype = draw.choice(["float32"] * 4 + ["float16", "bfloat16"])
    has_backward = draw.random() < 0.5 and "argmax" not in steps[-1]
    return Module(f"inductor/{number}", steps, sizes, dtype, draw.random() < 0.5, has_backward)
