"""Liger's operators, each with its backward. A contract states only what the operator's source is written to do."""

import re

from verdicts import Pair

from false_rejections.operators import LABELS, MATRIX, VECTOR, Operator

PACKAGE = "liger_kernel"

_GATED = {"a": MATRIX, "b": MATRIX}
_SCALED = {"x": MATRIX, "w": VECTOR}
_LOGITS = {"logits": MATRIX, "labels": LABELS}
_LOG_P, _P = f"{MATRIX}.log_softmax(1)", f"{MATRIX}.softmax(1)"
_ANGLES = "torch.rand(1, rows, 16).repeat(1, 1, 2)"
# These write a gradient over a tensor that they were given, to save memory.
_OVER_INPUTS = {"may_overwrite": ["a", "b"]}
_OVER_LOGITS = {"may_overwrite": ["logits"]}
_OVER_GRADIENT = {"may_overwrite": ["grad_output"]}


def _cross_entropy(name: str, arguments: str, reference: str) -> Operator:
    call = f"cross_entropy.LigerCrossEntropyFunction.apply(logits, labels, None{arguments})[0]"
    return Operator(name, call, reference, _LOGITS, _OVER_LOGITS)


_OPERATORS = [
    Operator("swiglu", "swiglu.LigerSiLUMulFunction.apply(a, b)", "F.silu(a) * b", _GATED, _OVER_INPUTS),
    Operator(
        "swiglu_multiplied",
        "swiglu.LigerSiLUMulFunction.apply(a, b, 0.5, 2.0)",
        "F.silu(a * 0.5) * b * 2",
        _GATED,
        _OVER_INPUTS,
    ),
    Operator(
        "gate_up",
        "swiglu.LigerFusedGateUpSiLUMulFunction.apply(x)",
        "a, b = x.chunk(2, 1); F.silu(a) * b",
        {"x": "torch.randn(rows, 2 * cols)"},
    ),
    Operator(
        "geglu", "geglu.LigerGELUMulFunction.apply(a, b)", "F.gelu(a, approximate='tanh') * b", _GATED, _OVER_INPUTS
    ),
    Operator("relu_squared", "relu_squared.LigerReLUSquaredFunction.apply(x)", "F.relu(x) ** 2"),
    Operator("softmax", "softmax.LigerSoftmaxFunction.apply(x)", "x.softmax(-1)"),
    Operator("rms_norm", "rms_norm.LigerRMSNormFunction.apply(x, w, 1e-6)", "rms(x) * w", _SCALED, _OVER_GRADIENT),
    Operator(
        "rms_norm_unweighted", "rms_norm.LigerRMSNormFunction.apply(x, None, 1e-6)", "rms(x)", contract=_OVER_GRADIENT
    ),
    Operator(
        "rms_norm_gemma",
        "rms_norm.LigerRMSNormFunction.apply(x, w, 1e-6, 1.0, 'gemma', False)",
        "(rms(wide(x)) * (1 + wide(w))).to(x.dtype)",
        _SCALED,
    ),
    Operator(
        "add_rms_norm",
        "fused_add_rms_norm.LigerFusedAddRMSNormFunction.apply(x, r, w, 1e-6)",
        "rms(x + r) * w, x + r",
        {"x": MATRIX, "r": MATRIX, "w": VECTOR},
    ),
    Operator(
        "modulated_rms_norm",
        "modulated_rms_norm.LigerModulatedRMSNormFunction.apply(x, w, scale, shift, 1e-6)",
        "rms(x) * w * (1 + scale) + shift",
        _SCALED | {"scale": MATRIX, "shift": MATRIX},
        _OVER_GRADIENT,
    ),
    Operator(
        "layer_norm",
        "layer_norm.LigerLayerNormFunction.apply(x, w, b, 1e-5)",
        "F.layer_norm(x, w.shape, w, b)",
        _SCALED | {"b": VECTOR},
    ),
    Operator(
        "group_norm",
        "group_norm.LigerGroupNormFunction.apply(x, w, b, x.shape[1], 2, 1e-5)",
        "F.group_norm(x, 2, w, b)",
        {"x": "torch.randn(batch, channels, cols)", "w": "torch.randn(channels)", "b": "torch.randn(channels)"},
    ),
    Operator(
        "poly_norm",
        "poly_norm.LigerPolyNormFunction.apply(x, w, b.squeeze(0), 1e-6, False)",
        "y = wide(x); (w[0] * rms(y**3) + w[1] * rms(y**2) + w[2] * rms(y) + b).to(x.dtype)",
        {"x": MATRIX, "w": "torch.randn(3)", "b": "torch.randn(1)"},
        {"requires": ["w.shape[0] == 3", "b.shape[0] == 1"]},
    ),
    _cross_entropy("cross_entropy", "", "F.cross_entropy(logits, labels)"),
    _cross_entropy("cross_entropy_sum", ", -100, 0.0, 0.0, 'sum'", "F.cross_entropy(logits, labels, reduction='sum')"),
    _cross_entropy(
        "cross_entropy_each", ", -100, 0.0, 0.0, 'none'", "F.cross_entropy(logits, labels, reduction='none')"
    ),
    _cross_entropy(
        "cross_entropy_smoothed", ", -100, 0.0, 0.1", "F.cross_entropy(logits, labels, label_smoothing=0.1)"
    ),
    _cross_entropy(
        "cross_entropy_capped",
        ", -100, 0.0, 0.0, 'mean', 30.0",
        "F.cross_entropy(30 * (wide(logits) / 30).tanh(), labels).to(logits.dtype)",
    ),
    Operator(
        "kl_div",
        "kl_div.LigerKLDivLossFunction.apply(log_p, q.detach())",
        "F.kl_div(log_p, q.detach(), reduction='batchmean')",
        {"log_p": _LOG_P, "q": _P},
    ),
    Operator(
        "tvd",
        "tvd.LigerTVDLossFunction.apply(p, q.detach())",
        "(wide(p) - wide(q.detach())).abs().sum() / 2 / len(p)",
        {"p": _P, "q": _P},
    ),
    Operator(
        "embedding",
        "embedding.LigerEmbeddingFunction.apply(table, ids)",
        "F.embedding(ids, table)",
        {"table": "torch.randn(cols, inner)", "ids": LABELS},
    ),
    # It reads only the left half of each table, whose right half is a copy, and it turns its tensors in place.
    Operator(
        "rope",
        "rope.LigerRopeFunction.apply(q, k, cos.detach(), sin.detach())",
        "cos, sin = cos.detach()[:, None], sin.detach()[:, None]; turn(q, cos, sin), turn(k, cos, sin)",
        {
            "q": "torch.randn(batch, channels, rows, 32)",
            "k": "torch.randn(batch, channels, rows, 32)",
            "cos": f"{_ANGLES}.cos()",
            "sin": f"{_ANGLES}.sin()",
        },
        {"fixed": ["cos", "sin"], "may_overwrite": ["q", "k", "grad_output"]},
    ),
]


def pairs() -> list[Pair]:
    def imports(operator: Operator) -> str:
        module = re.split(r"\W", operator.call)[0]
        return f"from {PACKAGE}.ops{'.experimental' * (module == 'embedding')} import {module}"

    return [operator.pair("liger", imports(operator)) for operator in _OPERATORS]
