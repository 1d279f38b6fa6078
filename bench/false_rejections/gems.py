"""FlagGems' operators. Most stand in for PyTorch's own, and so promise all that those do.

Its backwards are operators of their own. Those with dozens of autotune configurations are left out for their cost.
"""

from verdicts import Pair

from false_rejections.operators import IMAGES, LABELS, MASK, MATRIX, VECTOR, Operator

PACKAGE = "flag_gems"
# With no GPU it cannot find its vendor by itself.
_IMPORTS = f"import os\n\nos.environ.setdefault('GEMS_VENDOR', 'nvidia')\nimport {PACKAGE} as gems"

_TWO = {"x": MATRIX, "y": MATRIX}
_THREE = _TWO | {"z": MATRIX}
_GRADIENT = {"dy": MATRIX, "x": MATRIX}
_POSITIVE = {"x": "torch.rand(rows, cols) + 0.1"}
_IMAGES = {"x": IMAGES}
_SIGNALS = {"x": "torch.randn(batch, channels, cols)"}
_INTEGERS = "torch.randint(-100, 100, (rows, cols))"
_HALVES = {"x": "torch.randn(rows, 2 * inner)"}


def _like(name: str, arguments: str = "x", inputs: dict[str, str] | None = None, of: str = "") -> Operator:
    """An operator that takes what PyTorch's takes. `of` names that one, if it is not `torch.` and the same name."""
    reference = f"{of or f'torch.{name}'}({arguments})"
    return Operator(name, f"gems.{name}({arguments})", reference, inputs or {"x": MATRIX})


def _aten(name: str, arguments: str, inputs: dict[str, str]) -> Operator:
    return _like(name, arguments, inputs, f"torch.ops.aten.{name}")


_POINTWISE = [
    *map(_like, "abs atan ceil cos cosh erf exp expm1 neg relu sigmoid sin tanh isfinite signbit nan_to_num".split()),
    *map(_like, "arcsinh i0 round selu celu".split()),
    *(_like(name, inputs=_POSITIVE) for name in "log log10 reciprocal rsqrt sqrt".split()),
    *(_like(name, of=f"F.{name}") for name in "elu gelu silu softplus softshrink hardsigmoid relu6".split()),
    *(_like(name, "x, y", _TWO) for name in "add mul true_divide maximum minimum fmin hypot atan2 copysign".split()),
    *(_like(name, "x, y", _TWO) for name in "logaddexp remainder ge isclose".split()),
    *(_like(name, "x, y, z", _THREE) for name in ("addcmul", "addcdiv")),
    _like("log_sigmoid", of="F.logsigmoid"),
    _like("logit", "x, 1e-3", {"x": "torch.rand(rows, cols)"}),
    _like("clamp", "x, -0.5, 1.5"),
    _like("threshold", "x, 0.5, -1.0"),
    _like("pow_tensor_scalar", "x, 3", of="torch.pow"),
    _like("lerp_tensor", "x, y, z", _THREE, "torch.lerp"),
    _like("glu", "x", _HALVES, "F.glu"),
    _like("where_self", "mask, x, y", {"mask": MASK} | _TWO, "torch.where"),
    _like("masked_fill", "x, mask, -2.0", {"x": MATRIX, "mask": MASK}),
    _like("bitwise_and_tensor", "x, y", {"x": _INTEGERS, "y": _INTEGERS}, "torch.bitwise_and"),
    _like("prelu", "x, w", _SIGNALS | {"w": "torch.rand(channels)"}),
    *(_aten(f"{name}_backward", "dy, x", _GRADIENT) for name in "gelu silu sigmoid tanh".split()),
    _aten("threshold_backward", "dy, x, 0.0", _GRADIENT),
]
_REDUCING = [
    *(_like(name, "x, 1") for name in "softmax log_softmax cumsum argmax".split()),
    *map(_like, "sum mean max trace".split()),
    _like("amax", "x, [1]"),
    _like("sum_dim", "x, [1]", of="torch.sum"),
    _like("dot", "x, y", {"x": VECTOR, "y": VECTOR}),
    _like("mse_loss", "x, y", _TWO, "F.mse_loss"),
    _like("soft_margin_loss", "x, y", _TWO, "F.soft_margin_loss"),
    _like("rms_norm", "x, w.shape, w, 1e-5", {"x": MATRIX, "w": VECTOR}, "F.rms_norm"),
    Operator("topk", "gems.topk(x, 4)", "tuple(x.topk(4))"),
    Operator("cummax", "gems.cummax(x, 1)[0]", "x.cummax(1)[0]"),
    Operator(
        "nll_loss", "gems.nll_loss_forward(x, labels)[0]", "F.nll_loss(x, labels)", {"x": MATRIX, "labels": LABELS}
    ),
    Operator(
        "group_norm",
        "n, c, length = x.shape; gems.group_norm(x, w, b, n, c, length, 2)[0]",
        "F.group_norm(x, 2, w, b)",
        _SIGNALS | {"w": "torch.randn(channels)", "b": "torch.randn(channels)"},
    ),
]
_MOVING = [
    _like("cat", "[x, y], 1", _TWO),
    _like("stack", "[x, y], 1", _TWO),
    _like("flip", "x, [1]"),
    _like("roll", "x, 3, 1"),
    _like("tile", "x, (2, 1)"),
    _like("tril"),
    _like("t_copy"),
    _like("diag", inputs={"x": "torch.randn(inner)"}),
    _like("addr", "x, u, v", {"x": MATRIX, "u": "torch.randn(rows)", "v": VECTOR}),
    _like("gather", "x, 1, index", {"x": MATRIX, "index": "torch.randint(0, cols, (rows, picks))"}),
    _like("index_select", "x, 1, index", {"x": MATRIX, "index": "torch.randint(0, cols, (picks,))"}),
    _like("select_scatter", "x, v, 0, 0", {"x": MATRIX, "v": VECTOR}),
    _like("constant_pad_nd", "x, (1, 2), 0.5"),
    _like("pixel_unshuffle", "x, 2", _IMAGES),
    _aten("reflection_pad1d", "x, (2, 1)", _SIGNALS),
    _aten("reflection_pad2d", "x, (1, 1, 2, 0)", _IMAGES),
    _aten("replication_pad1d", "x, (2, 1)", _SIGNALS),
    _aten("upsample_linear1d", "x, [2 * x.shape[2]], False", _SIGNALS),
    _like("embedding", "table, ids", {"table": "torch.randn(cols, inner)", "ids": LABELS}),
]
_FUSED = [
    Operator("silu_and_mul", "gems.silu_and_mul(x, y)", "F.silu(x) * y", _TWO),
    Operator("gelu_and_mul", "gems.gelu_and_mul(x, y)", "F.gelu(x) * y", _TWO),
    Operator(
        "skip_layer_norm",
        "gems.skip_layer_norm(x, y, w.shape, w, b).detach()",
        "F.layer_norm(wide(x) + wide(y), w.shape, wide(w), wide(b)).to(x.dtype)",
        _TWO | {"w": VECTOR, "b": VECTOR},
    ),
    # It is for inference, and leaves its results in its first two arguments.
    Operator(
        "add_rms_norm",
        "gems.fused_add_rms_norm(x.detach(), y.detach(), w.shape, w)",
        "s = wide(x) + wide(y); (rms(s, 1e-5) * wide(w)).to(x.dtype), s.to(x.dtype)",
        _TWO | {"w": VECTOR},
        {"may_overwrite": ["x", "y"]},
    ),
]


def pairs() -> list[Pair]:
    return [operator.pair("gems", _IMPORTS) for operator in [*_POINTWISE, *_REDUCING, *_MOVING, *_FUSED]]
