"""Classes of PyTorch's operations, by name."""

from collections.abc import Iterator
from typing import Any

import torch

from warpvet.worker.devices.torch_internals import OpOverload, TorchDispatchMode, operation_name

Operation = OpOverload

# The positions of the two operands that are multiplied.
PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "convolution", "_convolution"), (0, 1)),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", "_addmm_activation"), (1, 2)),
}

_FUSED_PRODUCTS = ("attention", "rnn", "transformer", "convolution", "trilinear", "cdist", "linalg_", "fft")

SUMS = set(
    """sum mean nansum cumsum logcumsumexp logsumexp var var_mean std std_mean linalg_vector_norm norm _softmax
    _safe_softmax _log_softmax native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit
    cudnn_batch_norm _fused_rms_norm mse_loss smooth_l1_loss huber_loss nll_loss_forward nll_loss2d_forward
    binary_cross_entropy binary_cross_entropy_with_logits avg_pool2d avg_pool3d _adaptive_avg_pool2d
    _adaptive_avg_pool3d trace""".split()
)

_TRANSCENDENTAL = set(
    """exp exp2 expm1 log log2 log10 log1p erf erfc erfinv tanh sinh cosh sigmoid logit gelu silu mish softplus elu
    celu selu glu log_sigmoid_forward _softmax _safe_softmax _log_softmax logsumexp logcumsumexp logaddexp xlogy
    binary_cross_entropy binary_cross_entropy_with_logits sin cos tan""".split()
)

# They choose, move or make elements, and round nothing.
_EXACT = set(
    """clone copy _to_copy _unsafe_view cat stack index index_select gather embedding flip roll repeat where
    masked_fill triu tril diag_embed constant_pad_nd abs neg relu clamp clamp_min clamp_max hardtanh max min amax amin
    maximum minimum argmax argmin topk sort max_pool2d_with_indices max_pool3d_with_indices eq ne lt le gt ge any all
    fill zero lift_fresh _local_scalar_dense""".split()
)

TO_WHOLE_NUMBERS = {"round", "floor"}

EMPTY = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}


class OperationMode(TorchDispatchMode):
    """Sees every operation that PyTorch runs in this thread."""

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise torch.compile would fall back to eager under this mode.
        return True

    def __torch_dispatch__(self, func: Operation, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(func, args, kwargs or {})

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


def name_of(operation: Operation) -> str:
    """Without the underscore of an in-place form."""
    return operation_name(operation).removesuffix("_")


def is_library_product(name: str) -> bool:
    return name in PRODUCTS or (name not in SUMS and any(part in name for part in _FUSED_PRODUCTS))


def is_transcendental(name: str) -> bool:
    return name in _TRANSCENDENTAL or any(part in name for part in ("attention", "rnn", "transformer", "_cell"))


def leaves_ties_open(operation: Operation, kwargs: Any) -> bool:
    return name_of(operation) in ("topk", "sort") and not kwargs.get("stable")


def takes_only_a_shape(name: str) -> bool:
    return name.endswith("_like") or name.startswith("new_")


def rounds(operation: Operation, args: Any) -> bool:
    name = name_of(operation)
    exact = operation.is_view or name in _EXACT or takes_only_a_shape(name)
    return not exact and torch.Tag.inplace_view not in operation.tags and any(True for _ in tensors_in(args))


def tensors_in(tree: Any) -> Iterator[torch.Tensor]:
    if isinstance(tree, torch.Tensor):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from tensors_in(branch)
