"""Runs the reference with the plainest valid summation orders, which are far less exact than a library's trees."""

import math
from typing import Any

import torch

from warpvet.worker.devices.jobs import running_sums
from warpvet.worker.devices.torch_internals import arguments_by_name, decomposition_table, is_in_place
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode
from warpvet.worker.reference.footprint import product_terms
from warpvet.worker.reference.quantisers import WholeNumbers

# One total over a billion terms stops growing, and no kernel sums that way.
_LONGEST_RUN = 1 << 20
_FORWARD_RUN = 1 << 16
# In a longer product the total's last place may exceed the spread of its terms, which then all round the same way.
LONG_PRODUCT = 1 << 13
_LANES = 32
_SEEDS = {"forward": 0, "reversed": 1, "in_lanes": 2, "typical": 3, "by_warps": 4}
# A backward sums over the batch. These can be taken apart into plain sums.
_BACKWARD_SUMS = {
    f"{name}_backward"
    for name in "native_layer_norm native_group_norm native_batch_norm cudnn_batch_norm _fused_rms_norm".split()
} | {"_softmax_backward_data", "_log_softmax_backward_data"}
# These cannot, so their totals are given the error of such sums.
_ACCUMULATIONS = {"convolution_backward", "embedding_dense_backward", "index_add", "scatter_add"}


class SequentialSums(OperationMode):
    """Any one order's error may be small by luck, so `typical` gives each total an error of the usual size instead."""

    def __init__(self, order: str, device: torch.device) -> None:
        super().__init__()
        self._order = order
        self._generator = torch.Generator(device).manual_seed(_SEEDS[order])
        self._whole = WholeNumbers()

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        self._whole.note(operation, args)
        name = operations.name_of(operation)
        first = next(operations.tensors_in(args), None)
        if first is None or first.dtype not in (torch.float32, torch.float16, torch.bfloat16) or first.numel() == 0:
            return operation(*args, **kwargs)
        if name in operations.PRODUCTS and first.dtype == torch.float32 and not is_in_place(operation):
            return self._product(operation, name, args, kwargs)
        adds_at_indices = name in ("index_put", "_index_put_impl") and args[3:4] == (True,)
        if (name in _ACCUMULATIONS or adds_at_indices) and first.dtype == torch.float32 and "out" not in kwargs:
            return self._accumulation(operation, args, kwargs)
        if (name not in operations.SUMS and name not in _BACKWARD_SUMS) or first.dim() == 0 or "out" in kwargs:
            return operation(*args, **kwargs)

        named = arguments_by_name(operation, args, kwargs)
        dtype = named.get("dtype") or first.dtype
        if name in ("sum", "mean", "var", "var_mean", "std") and dtype != torch.float64:
            return self._reduce(name, first, named, dtype)
        if name == "cumsum" and dtype != torch.float64 and not is_in_place(operation):
            return self._cumulative(first.movedim(named["dim"], -1)).movedim(-1, named["dim"]).to(dtype).contiguous()
        if operation in decomposition_table and name not in ("sum", "mean", "cumsum"):
            with self:
                result = decomposition_table[operation](*args, **kwargs)
            if result is not NotImplemented:
                return self._through_the_maximum(result, *args[1:3]) if name.endswith("_backward_data") else result
        return operation(*args, **kwargs)

    def _through_the_maximum(self, gradient: torch.Tensor, output: torch.Tensor, axis: int) -> torch.Tensor:
        """A softmax's shift may be differentiated too. The largest element then takes a row's total, which is zero."""
        total = self._total(gradient.movedim(axis, -1).float()).unsqueeze(axis).to(gradient.dtype)
        return gradient.scatter_add(axis, output.argmax(axis, keepdim=True), -total)

    def _reduce(self, name: str, tensor: torch.Tensor, named: dict[str, Any], dtype: torch.dtype) -> Any:
        axes = sorted(axis % tensor.dim() for axis in named.get("dim") or named.get("dims") or range(tensor.dim()))
        rows = tensor.movedim(axes, list(range(-len(axes), 0))).flatten(-len(axes)).float()
        count = rows.size(-1)
        kept = [1 if axis in axes else extent for axis, extent in enumerate(tensor.shape)]

        def shaped(result: torch.Tensor) -> torch.Tensor:
            return (result.reshape(kept) if named.get("keepdim") else result).to(dtype)

        total = self._total(rows)
        if name in ("sum", "mean"):
            return shaped(total if name == "sum" else total / count)
        mean = total / count
        correction = int(named.get("unbiased", True)) if named.get("correction") is None else named["correction"]
        variance = self._total((rows - mean.unsqueeze(-1)).square_()) / max(count - correction, 0)
        if name == "var_mean":
            return shaped(variance), shaped(mean)
        return shaped(variance if name == "var" else variance.sqrt())

    def _cumulative(self, rows: torch.Tensor) -> torch.Tensor:
        sums = running_sums(rows)
        if self._order == "typical":
            errors = _roundings(sums, rows)
            sums.sub_(errors.cumsum(-1))
            sums.addcmul_(errors.square_().cumsum_(-1).sqrt_().nan_to_num_(0, 0, 0), self._signs(sums[..., :1]))
        return sums

    def _typical_total(self, rows: torch.Tensor) -> torch.Tensor:
        variance = rows.new_zeros(rows.shape[:-1])
        for length in [_FORWARD_RUN, 0] if rows.size(-1) > _LONGEST_RUN else [0]:
            pieces = _in_pieces(rows, length or rows.size(-1))
            sums = running_sums(pieces)
            errors = _roundings(sums, pieces)
            rows = sums[..., -1] - errors.sum(-1)
            variance += errors.square_().sum((-2, -1))
        return rows[..., 0].addcmul(variance.sqrt_().nan_to_num_(0, 0, 0), self._signs(variance))

    def _signs(self, like: torch.Tensor) -> torch.Tensor:
        return torch.randn(like.shape, generator=self._generator, device=self._generator.device).sign_().to(like.device)

    def _total(self, rows: torch.Tensor) -> torch.Tensor:
        if self._order == "typical":
            return self._typical_total(rows)
        if self._order == "by_warps":
            rows = _in_pieces(rows, max(_LANES, rows.size(-1) // _LONGEST_RUN)).sum(-1)
        elif rows.size(-1) > _LONGEST_RUN:
            run = _FORWARD_RUN if self._order == "forward" else max(1024, rows.size(-1) // _LONGEST_RUN)
            rows = running_sums(_in_pieces(rows, run))[..., -1]
        elif self._order == "in_lanes":
            rows = running_sums(_in_pieces(rows, _LANES).mT)[..., -1]
        return running_sums(rows.flip(-1) if self._order == "reversed" else rows)[..., -1].clone()

    def _product(self, operation: Operation, name: str, args: Any, kwargs: Any) -> torch.Tensor:
        """Adds the error that one running total for each element would make; to run them all would take too long.

        Each of n additions errs by a rounding of the total so far. That total grows towards the result, and wanders
        by the root of the summed squares, for which the summed magnitudes over root n stand in.
        """
        result: torch.Tensor = operation(*args, **kwargs)
        terms = product_terms(name, args)
        magnitudes = operation(*(one.abs() if isinstance(one, torch.Tensor) else one for one in args), **kwargs)
        if self._whole.hold(magnitudes) and self._whole.hold(result):
            return result
        if self._order == "forward" and terms > LONG_PRODUCT and "convolution" not in name and result.numel() > 0:
            left, right = (args[position] for position in operations.PRODUCTS[name])
            return result.add_(magnitudes.abs_().mul_(self._first_error(left, right)).nan_to_num_(0, 0, 0))
        return self._add_error(result, magnitudes, terms)

    def _accumulation(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        magnitudes = operation(*(one.abs() if _is_float_tensor(one) else one for one in args), **kwargs)
        results = operation(*args, **kwargs)
        largest = max(one.numel() for one in operations.tensors_in(args))
        for result, magnitude in zip(operations.tensors_in(results), operations.tensors_in(magnitudes), strict=True):
            self._add_error(result, magnitude, largest / max(result.numel(), 1))
        return results

    def _add_error(self, result: torch.Tensor, magnitudes: torch.Tensor, terms: float) -> torch.Tensor:
        spread = magnitudes.abs_().add_(result.abs(), alpha=math.sqrt(terms)).nan_to_num_(0, 0, 0).mul_(2.0**-24 / 4)
        if result.device.type != self._generator.device.type:
            return result
        noise = torch.empty_like(result).normal_(generator=self._generator)
        return result.addcmul_(spread, noise.sign_() if self._order == "typical" else noise)

    def _first_error(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        """The real error of a matrix product's first element, as a share of its summed magnitudes."""
        columns = right.mT if right.dim() > 1 else right
        terms = left[(0,) * (left.dim() - 1)] * columns[(0,) * (columns.dim() - 1)]
        return ((self._total(terms) - terms.sum(dtype=torch.float64)) / terms.abs().sum()).float()


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _roundings(sums: torch.Tensor, terms: torch.Tensor) -> torch.Tensor:
    """What each addition of a running sum added beyond its term."""
    steps = sums.clone()
    steps[..., 1:] -= sums[..., :-1]
    return steps.sub_(terms).nan_to_num_(0, 0, 0)


def _in_pieces(rows: torch.Tensor, length: int) -> torch.Tensor:
    if rows.size(-1) % length:
        rows = torch.nn.functional.pad(rows, (0, -rows.size(-1) % length))
    return rows.reshape(*rows.shape[:-1], -1, length)
